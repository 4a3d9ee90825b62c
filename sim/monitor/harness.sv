// Plays samples into the monitor and records each stream, so that no Python runs per cycle.
// cocotb sets the `run_` variables, raises `start` and waits for `done`.
module harness;
  logic start = 0, done = 0, timed_out = 0, broke_protocol = 0;
  longint run_samples;
  int run_recordings;
  longint run_cycles, run_per;  // Samples fall due at `run_per` in `run_cycles`; 0 cycles for always.
  int run_idle;  // Out of 256, how often the source leaves a gap and the sink stalls.
  int run_stall;
  longint run_blocked;  // The sink takes nothing before this cycle.
  longint run_reset_at;  // If not 0, the cycle of a reset, after which everything starts again.
  longint run_origin;  // The sample counter's value at the start.
  int run_probe;  // Whether to record the streams between the blocks.
  longint run_timeout;  // Cycles without a transfer after which the monitor counts as hung.

  logic clk = 0, rst = 1;
  always #1 clk = !clk;

  logic [31:0] s_data = 0, m_data;
  logic s_valid = 0, s_last = 0, s_ready, m_valid, m_ready = 0, m_last;
$loader
  $top dut (
    .clk, .rst(rst && !is_loading),$ports
    .s_axis_tdata(s_data), .s_axis_tvalid(s_valid), .s_axis_tready(s_ready), .s_axis_tlast(s_last),
    .m_axis_tdata(m_data), .m_axis_tvalid(m_valid), .m_axis_tready(m_ready), .m_axis_tlast(m_last)
  );

  int source, results, figures, resetting, closed, word_number, recording;
  int traces[$streams];
  longint cycle, offered, quiet, refusals, bytes_written;
  logic running = 0, stalled, is_closing, was_clear, has_ended;
  logic [32:0] stalled_word;
  logic [31:0] noise = 32'h1badf00d;
  logic [39:0] next_word;

  task automatic close_files;
    foreach (traces[n]) $$fclose(traces[n]);
    $$fclose(results);
    $$fclose(source);
  endtask

  task automatic begin_run;
    source = $$fopen("input.bin", "rb");
    results = $$fopen("results.bin", "wb");
    foreach (traces[n]) traces[n] = $$fopen($$sformatf("stream%0d.bin", n), "wb");
    {running, stalled, is_closing, was_clear, has_ended} = 5'b10010;
    {resetting, closed, word_number, recording} = {32'd4, 32'd0, 32'd0, -32'd1};
    {offered, quiet, refusals, bytes_written} = 0;
    cycle = -1;
    rst <= 1;
    s_valid <= 0;
  endtask

  always @(posedge clk) begin
    noise = noise ^ (noise << 13);
    noise = noise ^ (noise >> 17);
    noise = noise ^ (noise << 5);
    if (start && !is_loading && !running && !done) begin
      begin_run();
    end else if (running && resetting > 1) begin
      resetting--;
    end else if (running && run_reset_at != 0 && cycle == run_reset_at) begin
      close_files();
      run_reset_at = 0;
      begin_run();
    end else if (running) begin
      rst <= 0;
      if (cycle == 1 && run_origin != 0) dut.sample_input.count <= run_origin[31:0];
      if (cycle >= 0) begin
        if (was_clear && !dut.probe_clear) recording++;
        was_clear = dut.probe_clear;
        if (run_probe != 0 && !was_clear) begin
$probes
        end
        if (stalled && (!m_valid || stalled_word != {m_last, m_data})) broke_protocol = 1;
        stalled = m_valid && !m_ready;
        stalled_word = {m_last, m_data};
        quiet = s_valid && s_ready || cycle < run_blocked ? 0 : quiet + 1;
        refusals += longint'(s_valid && !s_ready && !has_ended);
        has_ended |= s_valid && s_ready && s_last;
        if (m_valid && m_ready) begin
          $$fwrite(results, "%u%u%u", cycle[31:0], m_data, 32'(m_last));
          bytes_written += 12;
          if (word_number == 1) is_closing = m_data == 0;
          word_number = m_last ? 0 : word_number + 1;
          if (m_last && is_closing && closed < run_recordings) begin
            closed++;
            quiet = 0;
          end
        end
      end

      cycle++;
      m_ready <= cycle >= run_blocked && int'(noise[7:0]) >= run_stall;
      if (!s_valid || s_ready) begin
        if (offered < run_samples && int'(noise[15:8]) >= run_idle
            && (cycle + 1) * run_per > offered * run_cycles) begin
          void'($$fread(next_word, source));
          offered++;
          {s_valid, s_last, s_data} <= {1'b1, next_word[32:0]};
        end else begin
          {s_valid, s_last, s_data} <= {1'b0, noise[19], noise};
        end
      end

      // After the last record it runs on for a while, so that surplus words would show.
      timed_out = quiet > run_timeout;
      if (timed_out || closed == run_recordings && quiet > 256) begin
        figures = $$fopen("figures.txt", "w");
        $$fdisplay(figures, "%0d %0d", bytes_written, refusals);
        $$fclose(figures);
        close_files();
        running = 0;
        done = 1;
      end
    end
  end
endmodule
