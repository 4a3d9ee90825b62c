// iqflow's own models of the ECP5 cells of which Yosys has none. They are not Lattice's.
// The behaviour is that of Lattice's ECP5 sysDSP and memory usage guides.

`define BITS14(p) p``13, p``12, p``11, p``10, p``9, p``8, p``7, p``6, p``5, p``4, p``3, p``2, p``1, p``0
`define BITS18(p) p``17, p``16, p``15, p``14, `BITS14(p)
`define BITS36(p) p``35, p``34, p``33, p``32, p``31, p``30, p``29, p``28, p``27, p``26, p``25, p``24, p``23, \
                  p``22, p``21, p``20, p``19, p``18, `BITS18(p)

// A × B, with any of its input, pipeline and output registers on clock 0.
module iqflow_MULT18X18D (
  input `BITS18(A), `BITS18(B), `BITS18(C),
  input SIGNEDA, SIGNEDB, SOURCEA, SOURCEB, CLK0, CE0, RST0,
  output `BITS36(P)
);
  parameter REG_INPUTA_CLK = "NONE", REG_INPUTB_CLK = "NONE", REG_PIPELINE_CLK = "NONE";
  parameter REG_OUTPUT_CLK = "NONE", GSR = "ENABLED";

  function automatic logic is_used(logic [31:0] clock);
    `REQUIRE(clock == "NONE" || clock == "CLK0", "clocks other than CLK0")
    return clock == "CLK0";
  endfunction
  localparam A_REG = is_used(REG_INPUTA_CLK), B_REG = is_used(REG_INPUTB_CLK);
  localparam PIPELINE_REG = is_used(REG_PIPELINE_CLK), OUTPUT_REG = is_used(REG_OUTPUT_CLK);

  logic signed [18:0] a_held = 0, b_held = 0;
  logic signed [35:0] product_held = 0, output_held = 0;
  wire signed [18:0] a_in = {SIGNEDA & A17, `BITS18(A)}, b_in = {SIGNEDB & B17, `BITS18(B)};
  wire signed [35:0] product = (A_REG ? a_held : a_in) * (B_REG ? b_held : b_in);
  wire signed [35:0] piped = PIPELINE_REG ? product_held : product;
  assign {`BITS36(P)} = OUTPUT_REG ? output_held : piped;

  always @(posedge CLK0) begin
    `REQUIRE(!SOURCEA && !SOURCEB, "the shift inputs")
    `REQUIRE(!RST0, "resets")
    if (CE0) {a_held, b_held, product_held, output_held} <= {a_in, b_in, product, piped};
  end
endmodule

// 18 kbit with two ports. At 36 bits, port A writes and port B reads, each with both ports' data pins.
module iqflow_DP16KD (
  input `BITS18(DIA), `BITS14(ADA), CEA, OCEA, CLKA, WEA, RSTA, CSA2, CSA1, CSA0,
  input `BITS18(DIB), `BITS14(ADB), CEB, OCEB, CLKB, WEB, RSTB, CSB2, CSB1, CSB0,
  output `BITS18(DOA), `BITS18(DOB)
);
  parameter int DATA_WIDTH_A = 18, DATA_WIDTH_B = 18;
  parameter REGMODE_A = "NOREG", REGMODE_B = "NOREG", CLKAMUX = "CLKA", CLKBMUX = "CLKB";
  parameter CSDECODE_A = "0b000", CSDECODE_B = "0b000";
  // These matter only for resets, which are refused, and for a port that reads as it writes.
  parameter RESETMODE = "SYNC", ASYNC_RESET_RELEASE = "SYNC", GSR = "ENABLED";
  parameter WRITEMODE_A = "NORMAL", WRITEMODE_B = "NORMAL";
  `DECLARE_ROWS(320, INITVAL_0)
  `DECLARE_ROWS(320, INITVAL_1)
  `DECLARE_ROWS(320, INITVAL_2)
  `DECLARE_ROWS(320, INITVAL_3)

  // Each 20 bits of these hold two 9-bit bytes.
  localparam [20479:0] INITVAL = {`ROWS(INITVAL_3), `ROWS(INITVAL_2), `ROWS(INITVAL_1), `ROWS(INITVAL_0)};
  initial for (int n = 0; n < 2048; n++) ram.cells[n] = INITVAL[n/2*20+n%2*9+:9];

  wire [13:0] address_a = {`BITS14(ADA)}, address_b = {`BITS14(ADB)};
  wire [35:0] in = {`BITS18(DIB), `BITS18(DIA)};
  // From 18 bits up, the address bits that are left over are byte enables.
  wire [3:0] write_a = {4{WEA}} & (DATA_WIDTH_A >= 18 ? address_a[3:0] : 4'b1);
  wire [3:0] write_b = {4{WEB}} & (DATA_WIDTH_B >= 18 ? address_b[3:0] : 4'b1);
  wire [71:0] out_a, out_b;
  iqflow_block_ram #(
    .BYTES(2048), .READ_A(DATA_WIDTH_A < 36 ? DATA_WIDTH_A : 0), .READ_B(DATA_WIDTH_B),
    .WRITE_A(DATA_WIDTH_A), .WRITE_B(DATA_WIDTH_B)
  ) ram (
    .clk_a(CLKA), .clk_b(CLKB), .enable_a(CEA), .enable_b(CEB), .address_a, .address_b,
    .write_a(8'(write_a)), .write_b(8'(write_b)), .in_a(72'(in)), .in_b(72'(in[35:18])), .out_a, .out_b
  );

  logic [35:0] held_a = 0, held_b = 0;
  wire [35:0] a = REGMODE_A == "OUTREG" ? held_a : out_a[35:0];
  wire [35:0] b = REGMODE_B == "OUTREG" ? held_b : out_b[35:0];
  assign {`BITS18(DOB), `BITS18(DOA)} = DATA_WIDTH_B == 36 ? b : {b[17:0], a[17:0]};

  initial begin
    `REQUIRE(CLKAMUX == "CLKA" && CLKBMUX == "CLKB", "inverted clocks")
    `REQUIRE(CSDECODE_A == "0b000" && CSDECODE_B == "0b000", "chip selects")
    `REQUIRE(DATA_WIDTH_B < 36 || REGMODE_A == REGMODE_B, "an output register on half of a word")
  end
  always @(posedge CLKA) begin
    `REQUIRE({RSTA, CSA2, CSA1, CSA0} == 0, "resets or chip selects")
    `REQUIRE(REGMODE_A == "NOREG" || DATA_WIDTH_A == 36 || CEA && OCEA, "pausing the output register")
    held_a <= out_a[35:0];
  end
  always @(posedge CLKB) begin
    `REQUIRE({RSTB, CSB2, CSB1, CSB0} == 0, "resets or chip selects")
    `REQUIRE(REGMODE_B == "NOREG" || CEB && OCEB, "pausing the output register")
    `REQUIRE(!WEB || DATA_WIDTH_A < 36 && DATA_WIDTH_B < 36, "writes through port B at 36 bits")
    held_b <= out_b[35:0];
  end
endmodule
