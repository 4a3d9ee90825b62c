"""Rewrites what Amaranth and Yosys write, so that it passes Verilator's lint. No edit changes the logic."""

import re

# Correct logic can draw these. A comparison is constant where the weights make it so, and a loop through
# different bits of one vector only slows a simulator.
_WAIVED = ("CMPCONST", "UNSIGNED", "UNOPTFLAT")

_OPERATOR = re.compile(r"(?ms)^ *cell \$(add|sub|neg|shl|eq|ne|lt|le|gt|ge) .*?^ *end$")
_PART_SELECT = re.compile(r"(?ms)^ *cell \$shift (\S+)$.*?^ *end$")
_PARAMETER = re.compile(r"parameter (?:signed )?\\(\w+) (\d+)")
_TOP_BIT = re.compile(r"(?:\{ +)?(?:\d+'([01])|(\S+) \[(\d+))")
_EMPTY_WIRE = re.compile(r"(?m)(?:^ *\(\*.*\*\)\n)*^ *wire (?:signed )?\[-1:0\] .*\n")
_CASE_WORD = re.compile(r"(?m)^( *)(casez \(|default:|endcase$)")


def match_widths(rtlil: str) -> str:
    """Returns the RTLIL with matching widths at each adder, comparator, left shift and variable part select.

    Amaranth leaves extension and truncation to Verilog's rules, which Verilator reports as WIDTHEXPAND and
    WIDTHTRUNC. Synthesis trims the added bits again.
    """
    return _PART_SELECT.sub(_with_whole_result, _OPERATOR.sub(_with_extended_operands, rtlil))


def _parameters(cell: str) -> dict[str, int]:
    return {name: int(value) for name, value in _PARAMETER.findall(cell)}


def _widened(cell: str, port: str, width: int, upper_bits: str) -> str:
    cell = re.sub(rf"(?<=\\{port}_WIDTH )\d+", str(width), cell)
    return re.sub(rf"(?<=connect \\{port} ).*", lambda lower: f"{{ {upper_bits} {lower[0]} }}", cell)


def _with_whole_result(found: re.Match[str]) -> str:
    cell, parameters, rest = found[0], _parameters(found[0]), f"{found[1]}_rest"
    if (spare := parameters["A_WIDTH"] - parameters["Y_WIDTH"]) <= 0:
        return cell
    return f"wire width {spare} {rest}\n{_widened(cell, 'Y', parameters['A_WIDTH'], rest)}"


def _with_extended_operands(found: re.Match[str]) -> str:
    cell, parameters = found[0], _parameters(found[0])
    widths = {port: parameters[f"{port}_WIDTH"] for port in "AB" if f"{port}_WIDTH" in parameters}
    wanted = max(*widths.values(), parameters["Y_WIDTH"] - 1, 1)  # A sum may have one bit more.
    if found[1] == "shl":
        widths, wanted = {"A": widths["A"]}, parameters["Y_WIDTH"]
    for port, width in widths.items():
        if width < wanted:
            fill = "1'0"
            if parameters[f"{port}_SIGNED"] and (top := _TOP_BIT.match(cell.split(f"connect \\{port} ")[1])):
                fill = f"1'{top[1]}" if top[1] else f"{top[2]} [{top[3]}]"
            cell = _widened(cell, port, wanted, " ".join([fill] * (wanted - width)))
    return cell


def tidy(verilog: str) -> str:
    """Returns Yosys's Verilog without its wires of no width, and with a default in every case statement.

    Such a wire, as of a counter that has one state, is declared as `[-1:0]` and never used.
    """
    has_default: list[bool] = []  # Of the case statements that are open.

    def complete(found: re.Match[str]) -> str:
        indent, word = found.groups()
        if word == "default:":
            has_default[-1] = True
        elif word != "endcase":
            has_default.append(False)
        elif not has_default.pop():
            return f"{indent}  default: ;\n{found[0]}"
        return found[0]

    return _CASE_WORD.sub(complete, _EMPTY_WIRE.sub("", verilog))


def with_waivers(verilog: str) -> str:
    """Returns the Verilog between comments that waive, for it alone, the warnings that are no fault."""
    waivers = "".join(f"// verilator lint_off {rule}\n" for rule in _WAIVED)
    return f"// verilator lint_save\n{waivers}{verilog}// verilator lint_restore\n"
