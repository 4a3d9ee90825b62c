// What iqflow's own models of vendors' cells share.
//
// Each model declares only the ports and parameters that it covers, so any other fails to compile, and
// REQUIRE stops the simulation in a mode that it does not cover.

`define REQUIRE(condition, what) \
  if (!(condition)) $fatal(1, "error: iqflow's model of %m does not cover %s", what);

// Sixteen parameters whose names end in a hexadecimal digit, and their values with the highest first.
`define DECLARE_ROWS(bits, p) \
  parameter [bits-1:0] p``0 = 0, p``1 = 0, p``2 = 0, p``3 = 0, p``4 = 0, p``5 = 0, p``6 = 0, p``7 = 0, \
                       p``8 = 0, p``9 = 0, p``A = 0, p``B = 0, p``C = 0, p``D = 0, p``E = 0, p``F = 0;
`define ROWS(p) p``F, p``E, p``D, p``C, p``B, p``A, p``9, p``8, p``7, p``6, p``5, p``4, p``3, p``2, p``1, p``0

// Lattice's and AMD's block RAMs are both arrays of 9-bit bytes behind an address that counts data bits.
// Ports of 1, 2 and 4 bits never reach the ninth bit. Wider ones take whole bytes, with an enable for each.
//
// The vendors leave a read undefined if it meets a write. Here it returns the old word inverted, so that a
// design that relies on it goes wrong. Both ports must be on one clock.
module iqflow_block_ram #(
  parameter int BYTES = 2048,
  parameter int READ_A = 0, READ_B = 0, WRITE_A = 0, WRITE_B = 0  // Widths; 0 if not in use.
) (
  input clk_a, clk_b, enable_a, enable_b,
  input [$clog2(BYTES)+2:0] address_a, address_b,
  input [7:0] write_a, write_b,
  input [71:0] in_a, in_b,
  output logic [71:0] out_a = 0, out_b = 0
);
  logic [8:0] cells[BYTES];  // The cell around this one fills it, as each vendor lays the contents out its way.

  function automatic int data_bits(int width);
    return width < 9 ? width : width / 9 * 8;
  endfunction

  function automatic int first_bit(int width, int address);
    return address & -data_bits(width);
  endfunction

  function automatic logic writes(int width, logic enable, logic [7:0] write);
    return width > 0 && enable && (write & ((1 << (width + 8) / 9) - 1)) != 0;
  endfunction

  function automatic logic overlap(int width, int address, int other_width, int other_address);
    int wider = width > other_width ? width : other_width;
    return first_bit(wider, address) == first_bit(wider, other_address);
  endfunction

  function automatic logic [71:0] fetch(int width, int address, logic spoiled);
    int first = first_bit(width, address);
    logic [71:0] word = 0;
    if (width < 9) word = cells[first/8] >> first % 8;
    else for (int n = 0; n < width / 9; n++) word[9*n+:9] = cells[first/8+n];
    return (spoiled ? ~word : word) & ((72'b1 << width) - 1);
  endfunction

  task automatic store(int width, int address, logic [7:0] write, logic [71:0] word);
    int first = first_bit(width, address);
    for (int n = 0; n < 8; n++) begin
      if (width < 9 && n < width) cells[first/8][first%8+n] <= word[n];
      if (n < width / 9 && write[n]) cells[first/8+n] <= word[9*n+:9];
    end
  endtask

  wire a_writes = writes(WRITE_A, enable_a, write_a), b_writes = writes(WRITE_B, enable_b, write_b);

  always @(posedge clk_a) begin
    `REQUIRE(!(a_writes && b_writes), "writes through both ports at once")
    if (a_writes) store(WRITE_A, address_a, write_a, in_a);
    if (enable_a && READ_A > 0)
      out_a <= fetch(READ_A, address_a, a_writes || b_writes && overlap(READ_A, address_a, WRITE_B, address_b));
  end

  always @(posedge clk_b) begin
    if (b_writes) store(WRITE_B, address_b, write_b, in_b);
    if (enable_b && READ_B > 0)
      out_b <= fetch(READ_B, address_b, b_writes || a_writes && overlap(READ_B, address_b, WRITE_A, address_a));
  end
endmodule
