// Checks ${top} against iqflow's golden model. Run it in the folder that holds the .hex files.
// It plays every frame twice: at full rate, and then with gaps at the input and stalls at the output.
// Its last line starts with PASS or FAIL.
module ${top}_tb;
  localparam BYTES = ${input_bytes};
  localparam FRAMES = ${frames};
  localparam TRANSFERS = ${transfers};  // Per frame.
  localparam CLASSES = ${classes};
  localparam LINGER = ${linger};  // Cycles in which a frame that has come in is sure to come out.
  localparam PATIENCE = ${patience};  // Cycles with no transfer after which the core counts as hung.
  localparam WORDS = FRAMES * TRANSFERS, LOGITS = FRAMES * CLASSES;

  reg [8*BYTES:0] stimulus[0:WORDS-1];  // {tlast, tdata}
  reg [48:0] expected[0:LOGITS-1];  // {tlast, tuser, tdata}

  reg clk = 0, rst = 1;
  always #5 clk = !clk;

  reg [8*BYTES-1:0] s_data = 0;
  reg s_valid = 0, s_last = 0, m_ready = 0;
  wire s_ready, m_valid, m_last;
  wire [31:0] m_data;
  wire [15:0] m_user;
  ${top} core (
    .clk(clk), .rst(rst),${idle_bus}
    .s_axis_tdata(s_data), .s_axis_tvalid(s_valid), .s_axis_tready(s_ready), .s_axis_tlast(s_last),
    .m_axis_tdata(m_data), .m_axis_tvalid(m_valid), .m_axis_tready(m_ready), .m_axis_tlast(m_last),
    .m_axis_tuser(m_user)
  );
  wire [48:0] result = {m_last, m_last ? m_user : 16'b0, m_data};  // tuser is valid only with tlast.

  integer cycle = -4, offered = 0, received = 0, quiet = 0, mismatches = 0;
  reg done = 0, stalled = 0, backed_up = 0;
  reg [48:0] wanted, stalled_result;
  reg [31:0] noise = 32'h1badf00d;

  task finish;
    begin
      done = 1;
      if (mismatches == 0) $$display("PASS: %0d frames bit-exact, at full rate and under stalls", FRAMES);
      else $$display("FAIL: %0d mismatches", mismatches);
`ifndef IQFLOW_KEEP_RUNNING
      if (mismatches == 0) $$finish;
      else $$fatal;  // For the exit status.
`endif
    end
  endtask

  task fault(input [8*64-1:0] what);
    begin
      $$display("MISMATCH: cycle %0d: %0s", cycle, what);
      mismatches = mismatches + 1;
      finish;
    end
  endtask

  task check_output;
    begin
      wanted = expected[received % LOGITS];
      if (^{s_ready, m_valid} === 1'bx) fault("tready or tvalid is unknown");
      else if (stalled && (!m_valid || result !== stalled_result)) fault("a stalled word has changed");
      else if (m_valid && received == 2 * LOGITS) fault("the core sends a word too many");
      else if (m_valid && m_ready) begin
        if (result !== wanted) begin
          if (mismatches < 10)
            $$display("MISMATCH: frame %0d, class %0d: expected %0d (tlast %b, tuser %0d), got %0d (%b, %0d)",
                     received / CLASSES % FRAMES, received % CLASSES,
                     $$signed(wanted[31:0]), wanted[48], wanted[47:32], $$signed(m_data), m_last, m_user);
          mismatches = mismatches + 1;
        end
        received = received + 1;
      end
      stalled = m_valid && !m_ready;
      stalled_result = result;
    end
  endtask

  task drive;
    begin
      noise = noise ^ (noise << 13);
      noise = noise ^ (noise >> 17);
      noise = noise ^ (noise << 5);
      if (!s_valid || s_ready) begin
        if (offered < WORDS || offered < 2 * WORDS && noise[1:0] != 0) begin
          {s_valid, s_last, s_data} <= {1'b1, stimulus[offered % WORDS]};
          offered = offered + 1;
        end else {s_valid, s_last, s_data} <= {1'b0, noise[2], {(BYTES / 4) {noise}}};
      end
      // The second round opens with a stall that lasts until nothing moves.
      if (received == LOGITS && quiet > LINGER) backed_up = 1;
      m_ready <= received < LOGITS || backed_up && noise[3];
    end
  endtask

  initial begin
    $$readmemh("${stimulus_file}", stimulus);
    $$readmemh("${expected_file}", expected);
  end

  always @(posedge clk) if (!done) begin
    if (cycle >= 0) begin
      quiet = s_valid && s_ready || m_valid && m_ready ? 0 : quiet + 1;
      check_output;
    end
    cycle = cycle + 1;
    rst <= cycle < 0;
    if (cycle >= 0 && !done) begin
      drive;
      if ({stimulus[WORDS-1][8*BYTES], expected[LOGITS-1][48]} !== 2'b11)
        fault("the .hex files are not in this folder, or are cut short");
      else if (received == 2 * LOGITS && quiet > LINGER) finish;
      else if (quiet > PATIENCE) fault("the core hung");
    end
  end
endmodule
