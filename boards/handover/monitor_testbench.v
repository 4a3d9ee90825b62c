// Checks ${top} against iqflow's golden model. Run it in the folder that holds the .hex files.
// It plays a short scene at the planned rate, ends it with tlast, and stalls the output at random.
// Its last line starts with PASS or FAIL.
module ${top}_tb;
  localparam SAMPLES = ${samples};
  localparam EVENTS = ${events};  // The record of length 0 follows them.
  localparam RECORD_WORDS = ${record_words};
  localparam [63:0] RATE_SAMPLES = 64'd${rate_samples}, RATE_CYCLES = 64'd${rate_cycles};
  localparam PATIENCE = ${patience};  // Cycles with no transfer after which the monitor counts as hung.
  localparam START_UP = 4096;  // Cycles from the reset until tready is promised.
  localparam LINGER = 256;  // Cycles after the last word, in which a surplus one would show.
  localparam WORDS = (EVENTS + 1) * RECORD_WORDS;

  reg [32:0] stimulus[0:SAMPLES-1];  // {tlast, Q, I}
  reg [32:0] expected[0:WORDS-1];  // {tlast, tdata}

  reg clk = 0, rst = 1;
  always #5 clk = !clk;

  reg [31:0] s_data = 0;
  reg s_valid = 0, s_last = 0, m_ready = 0;
  wire s_ready, m_valid, m_last;
  wire [31:0] m_data;
  ${top} monitor (
    .clk(clk), .rst(rst),${idle_bus}
    .s_axis_tdata(s_data), .s_axis_tvalid(s_valid), .s_axis_tready(s_ready), .s_axis_tlast(s_last),
    .m_axis_tdata(m_data), .m_axis_tvalid(m_valid), .m_axis_tready(m_ready), .m_axis_tlast(m_last)
  );
  wire [32:0] result = {m_last, m_data};

  integer cycle = -4, offered = 0, received = 0, quiet = 0, mismatches = 0;
  reg done = 0, stalled = 0;
  reg [32:0] stalled_result;
  reg [63:0] phase = RATE_CYCLES - RATE_SAMPLES;  // A sample falls due whenever it reaches RATE_CYCLES.
  reg [31:0] noise = 32'h1badf00d;

  task finish;
    begin
      done = 1;
      if (mismatches == 0) $$display("PASS: %0d events in %0d samples bit-exact, under stalls", EVENTS, SAMPLES);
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

  task check;
    begin
      if (^{s_ready, m_valid} === 1'bx) fault("tready or tvalid is unknown");
      else if (s_valid && !s_ready) fault("tready fell, though the samples keep to the rate");
      else if (stalled && (!m_valid || result !== stalled_result)) fault("a stalled word has changed");
      else if (m_valid && received == WORDS) fault("the monitor sends a word too many");
      else if (m_valid && m_ready) begin
        if (result !== expected[received]) begin
          if (mismatches < 10)
            $$display("MISMATCH: record %0d, word %0d: expected %h (tlast %b), got %h (%b)",
                     received / RECORD_WORDS, received % RECORD_WORDS,
                     expected[received][31:0], expected[received][32], m_data, m_last);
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
      if (cycle >= START_UP && offered < SAMPLES) phase = phase + RATE_SAMPLES;
      if (phase >= RATE_CYCLES) begin
        {s_valid, s_last, s_data} <= {1'b1, stimulus[offered]};
        phase = phase - RATE_CYCLES;
        offered = offered + 1;
      end else {s_valid, s_last, s_data} <= {1'b0, noise[2], noise};
      m_ready <= noise[4:3] == 0;
    end
  endtask

  initial begin
    $$readmemh("${stimulus_file}", stimulus);
    $$readmemh("${expected_file}", expected);
  end

  always @(posedge clk) if (!done) begin
    if (cycle >= 0) begin
      quiet = s_valid && s_ready || m_valid && m_ready ? 0 : quiet + 1;
      check;
    end
    cycle = cycle + 1;
    rst <= cycle < 0;
    if (cycle >= 0 && !done) begin
      drive;
      if ({stimulus[SAMPLES-1][32], expected[WORDS-1][32]} !== 2'b11)
        fault("the .hex files are not in this folder, or are cut short");
      else if (received == WORDS && quiet > LINGER) finish;
      else if (quiet > PATIENCE) fault("the monitor hung");
    end
  end
endmodule
