// Plays frames into the core and records what moves, so that no Python runs per cycle.
// cocotb sets the `run_` variables, raises `start` and waits for `done`.
module harness;
  localparam int BYTES = $input_bytes;
  localparam longint TRANSFERS = $transfers;

  logic start = 0, done = 0, timed_out = 0, broke_protocol = 0;
  int run_frames;
  int run_pace;  // Cycles per frame at which the input falls due; 0 for always.
  int run_idle;  // Out of 256, how often the source leaves a gap and the sink stalls.
  int run_stall;
  int run_spell;  // Stalls also come and go in spells of 2**run_spell cycles.
  int run_watch;  // How many of the gauges to record.
  longint run_timeout;  // Cycles without a transfer after which the core counts as hung.

  logic clk = 0, rst = 1;
  always #1 clk = !clk;

  logic [8*BYTES-1:0] s_data = 0;
  logic s_valid = 0, s_last = 0, s_ready, m_valid, m_ready = 0, m_last;
  logic [31:0] m_data;
  logic [15:0] m_user;
$loader
  $top dut (
    .clk, .rst(rst && !is_loading),$ports
    .s_axis_tdata(s_data), .s_axis_tvalid(s_valid), .s_axis_tready(s_ready), .s_axis_tlast(s_last),
    .m_axis_tdata(m_data), .m_axis_tvalid(m_valid), .m_axis_tready(m_ready), .m_axis_tlast(m_last),
    .m_axis_tuser(m_user)
  );

  int source, results, changes, figures, resetting, frames_out;
  int traces[$fifos], held[$fifos], most_held[$fifos];
  int gauges[$gauges], noted[$gauges];  // Values whose changes are recorded, and each one's latest record.
  longint bytes_written;
  longint cycle, offered, quiet;
  logic running = 0, stalled = 0, idle_spell, stall_spell;
  logic [48:0] stalled_word;
  logic [31:0] noise = 32'h1badf00d;
  logic [8*BYTES-1:0] next_word;

  always @(posedge clk) begin
    noise = noise ^ (noise << 13);
    noise = noise ^ (noise >> 17);
    noise = noise ^ (noise << 5);
    if (start && !is_loading && !running && !done) begin
      source = $$fopen("input.bin", "rb");
      results = $$fopen("results.bin", "wb");
      changes = $$fopen("changes.bin", "wb");
      foreach (traces[n]) begin
        traces[n] = $$fopen($$sformatf("fifo%0d.bin", n), "wb");
        held[n] = 0;
        most_held[n] = 0;
      end
      bytes_written = 0;
      {running, stalled, idle_spell, stall_spell, timed_out, broke_protocol} = 6'b100000;
      {resetting, frames_out} = {32'd4, 32'd0};
      quiet = 0;
      offered = 0;
      cycle = -1;
      rst <= 1;
      s_valid <= 0;
    end else if (running && resetting > 1) begin
      resetting--;
    end else if (running) begin
      rst <= 0;
      if (cycle >= 0) begin
$probes
        if (run_watch != 0) begin
$readings
          for (int n = 0; n < run_watch; n++) begin
            if (cycle == 0 || gauges[n] != noted[n]) begin
              $$fwrite(changes, "%u%u%u", cycle[31:0], n, gauges[n]);
              bytes_written += 12;
              noted[n] = gauges[n];
            end
          end
        end
        if (stalled && (!m_valid || stalled_word != {m_last, m_user, m_data})) broke_protocol = 1;
        stalled = m_valid && !m_ready;
        stalled_word = {m_last, m_user, m_data};
        quiet = s_valid && s_ready ? 0 : quiet + 1;
        if (m_valid && m_ready) begin
          $$fwrite(results, "%u%u%u", cycle[31:0], m_data, {15'b0, m_last, m_user});
          bytes_written += 12;
          if (frames_out < run_frames && m_last) quiet = 0;
          frames_out += int'(m_last);
        end
      end

      cycle++;
      if ((cycle & ((1 << run_spell) - 1)) == 0) begin
        idle_spell = run_idle != 0 && !idle_spell && noise[17:16] == 0;
        stall_spell = run_stall != 0 && (cycle == 0 || !stall_spell && noise[18]);
      end
      m_ready <= !stall_spell && int'(noise[7:0]) >= run_stall;
      if (!s_valid || s_ready) begin
        if (offered < run_frames * TRANSFERS && !idle_spell && int'(noise[15:8]) >= run_idle
            && (cycle + 1) * TRANSFERS > offered * run_pace) begin
          void'($$fread(next_word, source));
          offered++;
          {s_valid, s_last, s_data} <= {1'b1, offered % TRANSFERS == 0, next_word};
        end else begin
          {s_valid, s_last, s_data} <= {1'b0, noise[19], {(BYTES / 4) {noise}}};
        end
      end

      // After the last result it runs on for a while, so that surplus words would show.
      timed_out = quiet > run_timeout;
      if (timed_out || frames_out >= run_frames && quiet > $drain_cycles && offered == run_frames * TRANSFERS && !s_valid) begin
        figures = $$fopen("figures.txt", "w");
        $$fdisplay(figures, "%0d", bytes_written);
        foreach (traces[n]) begin
          $$fdisplay(figures, "%0d", most_held[n]);
          $$fclose(traces[n]);
        end
        $$fclose(figures);
        $$fclose(results);
        $$fclose(changes);
        $$fclose(source);
        running = 0;
        done = 1;
      end
    end else if (!start) begin
      done = 0;
    end
  end
endmodule
