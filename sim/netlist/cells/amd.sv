// iqflow's own models of the AMD cells of which Yosys has none. They are not AMD's.
// The behaviour is that of AMD's user guides: UG579 (DSP48E2), UG573 and UG473 (block RAM).

// A × B or (D + A) × B, alone or added to C or to PCIN, with any of the registers on those paths but A1 and C.
module iqflow_DSP48E2 (
  input CLK,
  input [29:0] A, ACIN,
  input [17:0] B, BCIN,
  input [47:0] C, PCIN,
  input [26:0] D,
  input [8:0] OPMODE,
  input [4:0] INMODE,
  input [3:0] ALUMODE,
  input [2:0] CARRYINSEL,
  input CARRYIN, CARRYCASCIN, MULTSIGNIN,
  input CEA1, CEA2, CEB1, CEB2, CEM, CEP, CEAD, CEC, CED, CEALUMODE, CECARRYIN, CECTRL, CEINMODE,
  input RSTA, RSTB, RSTC, RSTD, RSTM, RSTP, RSTALLCARRYIN, RSTALUMODE, RSTCTRL, RSTINMODE,
  output [47:0] P, PCOUT
);
  parameter int AREG = 1, BREG = 1, MREG = 1, PREG = 1, ACASCREG = 1, BCASCREG = 1, ADREG = 1, CREG = 1, DREG = 1;
  parameter int ALUMODEREG = 1, CARRYINREG = 1, CARRYINSELREG = 1, INMODEREG = 1, OPMODEREG = 1;
  parameter AMULTSEL = "A";
  localparam bit PRE_ADDS = AMULTSEL == "AD";

  logic signed [26:0] a_held = 0, d_held = 0, ad_held = 0;
  logic signed [17:0] b_early = 0, b_held = 0;
  logic signed [47:0] m_held = 0, p_held = 0;
  wire signed [26:0] a = AREG ? a_held : A[26:0], ad = a + (DREG ? d_held : D);
  wire signed [26:0] factor = !PRE_ADDS ? a : ADREG ? ad_held : ad;
  wire signed [47:0] product = factor * (BREG ? b_held : $signed(B));
  wire [47:0] sum = (MREG ? m_held : product) + (!OPMODE[4] ? 48'b0 : OPMODE[5] ? C : PCIN);
  assign P = PREG ? p_held : sum;
  assign PCOUT = P;

  initial begin
    `REQUIRE(AREG < 2 && ACASCREG == AREG && BCASCREG == BREG, "these input registers")
    `REQUIRE({ALUMODEREG, CARRYINREG, CARRYINSELREG, INMODEREG, OPMODEREG} == 0, "registered modes")
  end
  always @(posedge CLK) begin
    `REQUIRE(OPMODE inside {9'b000000101, 9'b000010101} || OPMODE == 9'b000110101 && CREG == 0, "this operation")
    `REQUIRE(INMODE == {PRE_ADDS, 2'b0} && {ALUMODE, CARRYINSEL, CARRYIN} == 0, "this operation")
    `REQUIRE({RSTA, RSTB, RSTD, RSTM, RSTP} == 0, "resets")
    if (CEA2) a_held <= A[26:0];
    if (CED) d_held <= D;
    if (CEAD) ad_held <= ad;
    if (CEB1) b_early <= B;
    if (CEB2) b_held <= BREG == 2 ? b_early : B;
    if (CEM) m_held <= product;
    if (CEP) p_held <= sum;
  end
endmodule

// All four block RAMs. A port has LANES bytes, with the ninth bits on pins of their own. A word of twice
// that is read through port A or written through port B, and takes both ports' data pins.
module iqflow_amd_block_ram #(
  parameter int LANES = 2, READ_A = 0, READ_B = 0, WRITE_A = 0, WRITE_B = 0, REG_A = 0, REG_B = 0
) (
  input clk_a, clk_b, enable_a, enable_b, load_a, load_b, reset_a, reset_b,
  input [$clog2(LANES)+12:0] address_a, address_b,
  input [LANES-1:0] write_a,
  input [2*LANES-1:0] write_b,
  input [16*LANES-1:0] in,  // Port B's above port A's, as in the next three.
  input [2*LANES-1:0] in_ninth,
  output [16*LANES-1:0] out,
  output [2*LANES-1:0] out_ninth
);
  localparam int PORT = 9 * LANES;

  wire [2*PORT-1:0] both_in, both_out;
  for (genvar n = 0; n < 2 * LANES; n++) begin : lane
    assign both_in[9*n+:9] = {in_ninth[n], in[8*n+:8]};
    assign {out_ninth[n], out[8*n+:8]} = both_out[9*n+:9];
  end

  wire [71:0] out_a, out_b;
  iqflow_block_ram #(
    .BYTES(1024 * LANES), .READ_A(READ_A), .READ_B(READ_B), .WRITE_A(WRITE_A), .WRITE_B(WRITE_B)
  ) ram (
    .clk_a, .clk_b, .enable_a, .enable_b, .address_a, .address_b, .write_a(8'(write_a)), .write_b(8'(write_b)),
    .in_a(72'(both_in)), .in_b(72'(WRITE_B > PORT ? both_in : both_in >> PORT)), .out_a, .out_b
  );

  logic [71:0] held_a = 0, held_b = 0;
  wire [71:0] a = REG_A ? held_a : out_a, b = REG_B ? held_b : out_b;
  assign both_out = READ_A > PORT ? a[2*PORT-1:0] : {b[PORT-1:0], a[PORT-1:0]};

  // A narrow port has fewer bytes than enables, and the guides want the spare ones to repeat the others.
  function automatic logic repeats(int width, logic [7:0] write);
    for (int n = 0; n < LANES; n++) if (width > 0 && write[n] != write[n%((width+8)/9)]) return 0;
    return 1;
  endfunction

  initial begin
    `REQUIRE(READ_B <= PORT && WRITE_A <= PORT, "double words through these ports")
    `REQUIRE(READ_A <= PORT && WRITE_B <= PORT || READ_B == 0 && WRITE_A == 0, "double words in both directions")
    `REQUIRE(READ_A <= PORT || REG_A == REG_B, "an output register on half of a word")
  end
  always @(posedge clk_a) begin
    `REQUIRE(!reset_a, "resets")
    `REQUIRE(!enable_a || repeats(WRITE_A, 8'(write_a)), "unequal enables for one byte")
    if (load_a) held_a <= out_a;
  end
  always @(posedge clk_b) begin
    `REQUIRE(!reset_b, "resets")
    `REQUIRE(!enable_b || repeats(WRITE_B, 8'(write_b)), "unequal enables for one byte")
    if (load_b) held_b <= out_b;
  end
endmodule

`define CONTROL_PORTS(lanes) \
  input CLKARDCLK, CLKBWRCLK, ENARDEN, ENBWREN, REGCEAREGCE, REGCEB, \
  input RSTRAMARSTRAM, RSTRAMB, RSTREGARSTREG, RSTREGB, \
  input [lanes-1:0] WEA, \
  input [2*lanes-1:0] WEBWE

// The write modes matter only for a read that meets a write, and SRVAL only for resets.
`define BLOCK_RAM(lanes, registered, data, ninth_bits, di, dip, dout, dop) \
  parameter int READ_WIDTH_A = 0, READ_WIDTH_B = 0, WRITE_WIDTH_A = 0, WRITE_WIDTH_B = 0; \
  parameter int DOA_REG = registered, DOB_REG = registered; \
  parameter WRITE_MODE_A = "", WRITE_MODE_B = ""; \
  parameter [9*lanes-1:0] INIT_A = 0, INIT_B = 0, SRVAL_A = 0, SRVAL_B = 0; \
  localparam [8192*lanes-1:0] DATA = data; \
  localparam [1024*lanes-1:0] NINTH_BITS = ninth_bits; \
  initial begin \
    `REQUIRE(INIT_A == 0 && INIT_B == 0, "outputs that start other than at zero") \
    for (int n = 0; n < 1024 * lanes; n++) block.ram.cells[n] = {NINTH_BITS[n], DATA[8*n+:8]}; \
  end \
  iqflow_amd_block_ram #( \
    lanes, READ_WIDTH_A, READ_WIDTH_B, WRITE_WIDTH_A, WRITE_WIDTH_B, DOA_REG, DOB_REG \
  ) block ( \
    .clk_a(CLKARDCLK), .clk_b(CLKBWRCLK), .enable_a(ENARDEN), .enable_b(ENBWREN), \
    .load_a(REGCEAREGCE), .load_b(REGCEB), \
    .reset_a(RSTRAMARSTRAM | RSTREGARSTREG), .reset_b(RSTRAMB | RSTREGB), \
    .address_a(ADDRARDADDR[$clog2(lanes)+12:0]), .address_b(ADDRBWRADDR[$clog2(lanes)+12:0]), \
    .write_a(WEA), .write_b(WEBWE), .in(di), .in_ninth(dip), .out(dout), .out_ninth(dop) \
  );

`define BLOCK_RAM_18(registered, di, dip, dout, dop) \
  `DECLARE_ROWS(256, INIT_0) `DECLARE_ROWS(256, INIT_1) `DECLARE_ROWS(256, INIT_2) `DECLARE_ROWS(256, INIT_3) \
  parameter [255:0] INITP_00 = 0, INITP_01 = 0, INITP_02 = 0, INITP_03 = 0; \
  parameter [255:0] INITP_04 = 0, INITP_05 = 0, INITP_06 = 0, INITP_07 = 0; \
  `BLOCK_RAM(2, registered, {`ROWS(INIT_3), `ROWS(INIT_2), `ROWS(INIT_1), `ROWS(INIT_0)}, \
             {INITP_07, INITP_06, INITP_05, INITP_04, INITP_03, INITP_02, INITP_01, INITP_00}, di, dip, dout, dop)

`define BLOCK_RAM_36(registered, di, dip, dout, dop) \
  `DECLARE_ROWS(256, INIT_0) `DECLARE_ROWS(256, INIT_1) `DECLARE_ROWS(256, INIT_2) `DECLARE_ROWS(256, INIT_3) \
  `DECLARE_ROWS(256, INIT_4) `DECLARE_ROWS(256, INIT_5) `DECLARE_ROWS(256, INIT_6) `DECLARE_ROWS(256, INIT_7) \
  `DECLARE_ROWS(256, INITP_0) \
  `BLOCK_RAM(4, registered, {`ROWS(INIT_7), `ROWS(INIT_6), `ROWS(INIT_5), `ROWS(INIT_4), \
             `ROWS(INIT_3), `ROWS(INIT_2), `ROWS(INIT_1), `ROWS(INIT_0)}, {`ROWS(INITP_0)}, di, dip, dout, dop)

// UltraScale+. ADDRENA and ADDRENB do nothing unless a parameter turns them on.
module iqflow_RAMB18E2 (
  `CONTROL_PORTS(2),
  input ADDRENA, ADDRENB, SLEEP,
  input [13:0] ADDRARDADDR, ADDRBWRADDR,
  input [15:0] DINADIN, DINBDIN,
  input [1:0] DINPADINP, DINPBDINP,
  output [15:0] DOUTADOUT, DOUTBDOUT,
  output [1:0] DOUTPADOUTP, DOUTPBDOUTP
);
  `BLOCK_RAM_18(1, {DINBDIN, DINADIN}, {DINPBDINP, DINPADINP}, {DOUTBDOUT, DOUTADOUT}, {DOUTPBDOUTP, DOUTPADOUTP})
  always @(posedge CLKARDCLK) `REQUIRE(!SLEEP, "sleep")
endmodule

module iqflow_RAMB36E2 (
  `CONTROL_PORTS(4),
  input ADDRENA, ADDRENB, SLEEP,
  input [14:0] ADDRARDADDR, ADDRBWRADDR,
  input [31:0] DINADIN, DINBDIN,
  input [3:0] DINPADINP, DINPBDINP,
  output [31:0] DOUTADOUT, DOUTBDOUT,
  output [3:0] DOUTPADOUTP, DOUTPBDOUTP
);
  `BLOCK_RAM_36(1, {DINBDIN, DINADIN}, {DINPBDINP, DINPADINP}, {DOUTBDOUT, DOUTADOUT}, {DOUTPBDOUTP, DOUTPADOUTP})
  always @(posedge CLKARDCLK) `REQUIRE(!SLEEP, "sleep")
endmodule

// 7 series. It calls the use of double words SDP.
`define RAM_MODE(lanes) \
  parameter RAM_MODE = "TDP"; \
  initial `REQUIRE((RAM_MODE == "SDP") == (READ_WIDTH_A > 9 * lanes || WRITE_WIDTH_B > 9 * lanes), "these widths")

module iqflow_RAMB18E1 (
  `CONTROL_PORTS(2),
  input [13:0] ADDRARDADDR, ADDRBWRADDR,
  input [15:0] DIADI, DIBDI,
  input [1:0] DIPADIP, DIPBDIP,
  output [15:0] DOADO, DOBDO,
  output [1:0] DOPADOP, DOPBDOP
);
  `BLOCK_RAM_18(0, {DIBDI, DIADI}, {DIPBDIP, DIPADIP}, {DOBDO, DOADO}, {DOPBDOP, DOPADOP})
  `RAM_MODE(2)
endmodule

module iqflow_RAMB36E1 (
  `CONTROL_PORTS(4),
  input [15:0] ADDRARDADDR, ADDRBWRADDR,  // The top bit is for cascades.
  input [31:0] DIADI, DIBDI,
  input [3:0] DIPADIP, DIPBDIP,
  output [31:0] DOADO, DOBDO,
  output [3:0] DOPADOP, DOPBDOP
);
  parameter RAM_EXTENSION_A = "NONE", RAM_EXTENSION_B = "NONE";
  `BLOCK_RAM_36(0, {DIBDI, DIADI}, {DIPBDIP, DIPADIP}, {DOBDO, DOADO}, {DOPBDOP, DOPADOP})
  `RAM_MODE(4)
  initial `REQUIRE(RAM_EXTENSION_A == "NONE" && RAM_EXTENSION_B == "NONE", "cascades")
endmodule
