  // Plays writes.txt into the AXI4-Lite port. A run begins with a reset, which must leave them in place.
  logic is_loading = 1, s_axil_awvalid = 0, s_axil_arvalid = 0, s_axil_bready = 1, s_axil_rready = 1;
  logic s_axil_awready, s_axil_wready, s_axil_bvalid, s_axil_arready, s_axil_rvalid, is_answered = 1;
  wire s_axil_wvalid = s_axil_awvalid;
  logic [ADDRESS_BITS-1:0] s_axil_awaddr = 0, s_axil_araddr = 0, write_address;
  logic [31:0] s_axil_wdata = 0, s_axil_rdata, write_value;
  logic [3:0] s_axil_wstrb = 4'hf;
  logic [1:0] s_axil_bresp, s_axil_rresp;
  int writes = $fopen("writes.txt", "r");
  always @(posedge clk) begin
    if (s_axil_awready) s_axil_awvalid <= 0;
    if (s_axil_bvalid) is_answered <= 1;
    if (s_axil_bvalid && s_axil_bresp != 0) $fatal(1, "the core refused the write to %h", s_axil_awaddr);
    if (is_loading && is_answered) begin
      if ($fscanf(writes, "%h %h", write_address, write_value) == 2)
        {s_axil_awvalid, is_answered, s_axil_awaddr, s_axil_wdata} <= {2'b10, write_address, write_value};
      else is_loading <= 0;
    end
  end
