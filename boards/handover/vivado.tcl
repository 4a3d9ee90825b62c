# NOT RUN by iqflow or its tests, which have no Vivado.
# Places and routes ${top} on its own, and writes a checkpoint and reports into the current folder:
#   vivado -mode batch -source ${top}_vivado.tcl [-tclargs PART]
set here [file dirname [file normalize [info script]]]
set pattern {${part_pattern}}
if {$$argc > 0} {
  set pattern [lindex $$argv 0]
}
if {$$pattern eq ""} {
  error "name a part, as in: -tclargs xc7a100tcsg324-1"
}
set part [lindex [lsort [get_parts -quiet $$pattern]] 0]
if {$$part eq ""} {
  error "this Vivado has no part $$pattern; install its family, or name another with -tclargs PART"
}

read_verilog [list [file join $$here ${top}.v]]
read_xdc -mode out_of_context [list [file join $$here ${top}.xdc]]
synth_design -top ${top} -part $$part -mode out_of_context
opt_design
place_design
phys_opt_design
route_design

write_checkpoint -force ${top}_routed.dcp
report_utilization -hierarchical -file ${top}_utilization.rpt
report_timing_summary -file ${top}_timing.rpt
set slack [get_property SLACK [get_timing_paths -setup]]
if {$$slack < 0} {
  error "${top} misses its clock by [expr {-$$slack}] ns; see ${top}_timing.rpt"
}
puts "${top} meets its clock with $$slack ns to spare"
