<abi-corpus version='2.1' soname='libverbena.so.1'>
  <elf-function-symbols>
    <elf-symbol name='vb_accept' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_all_gather' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_all_reduce' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_all_to_all' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_all_to_all_varying' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_barrier' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_broadcast' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_cancel' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_close' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_compare_swap' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_connect' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_connect_qp' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_ctx_query' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_ctx_status' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_device_check_room' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_discover' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_ep_close' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_ep_error' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_ep_pause' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_ep_query' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_ep_set_user' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_error' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_error_id' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_event_error' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_event_error_id' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_fd' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_fetch_add' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_flush' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_gather' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_get' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_get_list' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_ep' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_error' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_flush' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_free' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_join' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_join_with' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_rank' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_recv' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_send' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_size' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_group_split' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_host_find_address' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_host_free' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_interrupt' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_interrupt_clear' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_interrupt_when' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_keep' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_key_check' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_listen' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_listener_close' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_listener_port' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_mem_alloc' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_mem_base' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_mem_cards' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_mem_free' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_mem_key' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_mem_register' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_mem_register_dmabuf' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_multicast_join' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_multicast_probe' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_multicast_query' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_multicast_recv' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_open' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_poll' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_port_addresses' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_port_selected' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_put' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_put_list' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_qp_attr' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_recv' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_recv_notification' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_recv_tagged' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_reduce' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_reduce_scatter' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_reject' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_release' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_resolve' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_route_free' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_scatter' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_send' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_status_free' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_status_query' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_strerror' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_try_send' version='VERBENA_1.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_version' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vb_wake' version='VERBENA_1.0' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='verbena.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='944' id='d8449f07'>
      <subrange length='118' type-id='f0981eeb' id='d3d55f9f'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='112' id='f01a039e'>
      <subrange length='14' type-id='f0981eeb' id='48882d96'/>
    </array-type-def>
    <enum-decl name='ibv_qp_state' id='002258df'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='ibv_qp_state' value='0'/>
    </enum-decl>
    <enum-decl name='ibv_qp_type' id='d412ad8a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='ibv_qp_type' value='0'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <class-decl name='iovec' size-in-bits='128' is-struct='yes' visibility='default' id='0f042891'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='iov_base' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='iov_len' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sockaddr' size-in-bits='128' is-struct='yes' visibility='default' id='5221b18a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='sa_family' type-id='376fda66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='16'>
        <var-decl name='sa_data' type-id='f01a039e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sockaddr_storage' size-in-bits='1024' is-struct='yes' visibility='default' id='06b72fe4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='ss_family' type-id='376fda66' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='16'>
        <var-decl name='__ss_padding' type-id='d8449f07' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='__ss_align' type-id='f0981eeb' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_address' size-in-bits='448' is-struct='yes' visibility='default' id='a5bc8bfa'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='d0943f3f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='port' type-id='13fa3188' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='sockaddr' type-id='baac96cf' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='interface' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='gid' type-id='2d44149f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='prefix_len' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='pkey' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='368'>
        <var-decl name='pkey_index' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='is_standby' type-id='b96825af' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_blocked_call' size-in-bits='448' is-struct='yes' visibility='default' id='e90afcdb'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='d9587526' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='ep' type-id='b87a1569' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='reason' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='text' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='waited_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='thread_id' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_device' size-in-bits='896' is-struct='yes' visibility='default' id='c21fa134'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='8b12586f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='ports' type-id='13fa3189' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='problem' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='problem_id' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='firmware' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='guid' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='max_region_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='vendor_id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='part_id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='max_queue_pairs' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='608'>
        <var-decl name='max_queue_depth' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='max_completions' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='max_scatter' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='max_reads_out' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='736'>
        <var-decl name='max_reads_in' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='numa_node' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='host' type-id='f41af6d3' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_envelope' size-in-bits='192' is-struct='yes' visibility='default' id='4eac54d2'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='len' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='rank' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_ep_info' size-in-bits='1728' is-struct='yes' visibility='default' id='b666bffc'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='peer' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='method' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='queues' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='notes' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='rails' type-id='aab60ba5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='data_len' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='rank' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='peer_guids' type-id='713a56f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='recoveries' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='transport' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='state' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='failure' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='collective_bytes_sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='collective_bytes_received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='credits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='credits_max' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='window_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='window_bytes_max' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='open_operations' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='open_receives' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='waiting_messages' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='retries' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='connect_retries' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='bytes_carried' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_ep_options' size-in-bits='576' is-struct='yes' visibility='default' id='6874717e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='ports' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='methods' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='data_len' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='max_message' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='peer_guid' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='depth' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='backlog' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_event' size-in-bits='768' is-struct='yes' visibility='default' id='96a7216e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='kind' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='status' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ep' type-id='b13de847' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='ep_user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='len' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='value' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='listener' type-id='41337124' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='source' type-id='c643c7d2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='rank' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='reserved' type-id='6f7eb9e8' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_gid' size-in-bits='320' is-struct='yes' visibility='default' id='2ccd54a2'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='2d4414a0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='raw' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='index' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='type' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='interface' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_group_options' size-in-bits='320' is-struct='yes' visibility='default' id='165061c0'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='rendezvous' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='key' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='rank' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='ranks' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='depth' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_host' size-in-bits='384' is-struct='yes' visibility='default' id='81f3331c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='devices' type-id='8b125870' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='other_addresses' type-id='d0943f40' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='problem' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='cm_problem' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='has_ipc_lock' type-id='b96825af' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_interface' size-in-bits='192' is-struct='yes' visibility='default' id='94e90ca9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='13e12ce2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='index' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='is_up' type-id='b96825af' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_mem_options' size-in-bits='128' is-struct='yes' visibility='default' id='f0ed026e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='device' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_multicast_info' size-in-bits='832' is-struct='yes' visibility='default' id='cb688ab1'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='device' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='port' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='mtu' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='mgid' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='gid' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='qpn' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='mlid' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='service_level' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='buffers' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='sent' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='received' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='withheld' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='overflowed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='rejoins' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_multicast_options' size-in-bits='320' is-struct='yes' visibility='default' id='564b15d1'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='ports' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='hear' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='buffers' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='depth' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_op' size-in-bits='512' is-struct='yes' visibility='default' id='d09a6f55'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='user' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='mem' type-id='6cd05ee7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='value' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='data_len' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='ignore' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_options' size-in-bits='896' is-struct='yes' visibility='default' id='41661adc'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ports' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='methods' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='queues' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='share' type-id='2a95a99f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='intake_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='spin_us' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='zero_copy_bytes' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='stripe_bytes' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='traffic_class' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='service_level' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='pkey' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='608'>
        <var-decl name='ack_timeout' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='mtu' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='rails' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='relaxed_ordering' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='736'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='transports' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='tcp_ports' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_piece' size-in-bits='192' is-struct='yes' visibility='default' id='08e46efc'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='local' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='len' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_pkey' size-in-bits='128' is-struct='yes' visibility='default' id='162a189d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='950718a0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='value' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='80'>
        <var-decl name='index' type-id='149c6638' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_port' size-in-bits='1088' is-struct='yes' visibility='default' id='6681ee5d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='13fa3188' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='device' type-id='8b12586f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='gids' type-id='2d44149f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='foreign_gids' type-id='2d44149f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='addresses' type-id='d0943f40' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='interfaces' type-id='13e12ce3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='pkeys' type-id='950718a1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='problem' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='problem_id' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='state' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='methods' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='guid' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='number' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='800'>
        <var-decl name='link' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='capabilities' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='864'>
        <var-decl name='mtu' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='max_mtu' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='928'>
        <var-decl name='max_message' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='speed_mbps' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='992'>
        <var-decl name='lid' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1008'>
        <var-decl name='sm_lid' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='pkey' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1040'>
        <var-decl name='is_active' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1048'>
        <var-decl name='needs_grh' type-id='b96825af' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_rail' size-in-bits='896' is-struct='yes' visibility='default' id='5281d1c6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='aab60ba6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='device' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='port' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='gid_index' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='mtu' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='peer_mtu' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='service_level' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='guid' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='peer_guid' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='gid' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='peer_gid' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='traffic_class' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='800'>
        <var-decl name='pkey' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='ack_timeout' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_resolve_options' size-in-bits='192' is-struct='yes' visibility='default' id='81e86a43'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='ports' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_route' size-in-bits='640' is-struct='yes' visibility='default' id='c5eea4d3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='steps' type-id='4690ddc3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='port' type-id='13fa3189' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='gid' type-id='2d44149f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='address' type-id='d0943f40' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='peer_address' type-id='baac96cf' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='peer_gid' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='mtu' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='service_level' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='peer_lid' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='528'>
        <var-decl name='pkey' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='pkey_index' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='560'>
        <var-decl name='reserved' type-id='0f4b9e74' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='traffic_class' type-id='b96825af' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_source' size-in-bits='224' is-struct='yes' visibility='default' id='c96a10af'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='gid' type-id='fa9986a5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='qpn' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='sequence' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='is_numbered' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='200'>
        <var-decl name='is_own_host' type-id='b96825af' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='208'>
        <var-decl name='is_self' type-id='b96825af' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_status' size-in-bits='640' is-struct='yes' visibility='default' id='24b8809c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='f041ccfb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='pid' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='uid' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='program' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='status' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='context' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='problem' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='unix_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='endpoints' type-id='273a7944' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='endpoint_count' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='calls' type-id='d9587527' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='settings' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_status_options' size-in-bits='128' is-struct='yes' visibility='default' id='21882ac1'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='pid' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vb_step' size-in-bits='256' is-struct='yes' visibility='default' id='84d90070'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='next' type-id='4690ddc4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='subject' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='text' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='passed_over' type-id='b96825af' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='__uint16_t' type-id='f0981eec' id='253c2d2a'/>
    <typedef-decl name='__uint32_t' type-id='f0981eed' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='__uint8_t' type-id='002ac4a6' id='c51d6389'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <typedef-decl name='sa_family_t' type-id='f0981eec' id='376fda66'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='uint16_t' type-id='253c2d2a' id='149c6638'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <typedef-decl name='uint8_t' type-id='c51d6389' id='b96825af'/>
    <typedef-decl name='vb_address' type-id='a5bc8bfa' id='6c71685f'/>
    <typedef-decl name='vb_all_gather_fn' type-id='ce1aacf3' id='2d3b8cbf'/>
    <typedef-decl name='vb_blocked_call' type-id='e90afcdb' id='2becc918'/>
    <typedef-decl name='vb_ctx' type-id='74b786f7' id='114091ca'/>
    <typedef-decl name='vb_device' type-id='c21fa134' id='1f4da14f'/>
    <typedef-decl name='vb_envelope' type-id='4eac54d2' id='1d1da269'/>
    <typedef-decl name='vb_ep' type-id='cc8b5e7f' id='51ee8394'/>
    <typedef-decl name='vb_ep_info' type-id='b666bffc' id='da3bd5e9'/>
    <typedef-decl name='vb_ep_options' type-id='6874717e' id='ad885f29'/>
    <typedef-decl name='vb_event' type-id='96a7216e' id='621cde1b'/>
    <typedef-decl name='vb_gid' type-id='2ccd54a2' id='a811371f'/>
    <typedef-decl name='vb_group' type-id='48054565' id='1c4d6718'/>
    <typedef-decl name='vb_group_options' type-id='165061c0' id='f53299a5'/>
    <typedef-decl name='vb_host' type-id='81f3331c' id='e6ff7efb'/>
    <typedef-decl name='vb_interface' type-id='94e90ca9' id='6063a5ac'/>
    <typedef-decl name='vb_listener' type-id='72e6293e' id='c1dd3435'/>
    <typedef-decl name='vb_mem' type-id='7417cd6f' id='605bb8fa'/>
    <typedef-decl name='vb_mem_options' type-id='f0ed026e' id='843ef65b'/>
    <typedef-decl name='vb_multicast_info' type-id='cb688ab1' id='ceb29886'/>
    <typedef-decl name='vb_multicast_options' type-id='564b15d1' id='4c68bcb8'/>
    <typedef-decl name='vb_op' type-id='d09a6f55' id='4e08152e'/>
    <typedef-decl name='vb_options' type-id='41661adc' id='69926819'/>
    <typedef-decl name='vb_piece' type-id='08e46efc' id='7d9f84d9'/>
    <typedef-decl name='vb_pkey' type-id='162a189d' id='99003c9a'/>
    <typedef-decl name='vb_port' type-id='6681ee5d' id='3ddfd262'/>
    <typedef-decl name='vb_rail' type-id='5281d1c6' id='193b603d'/>
    <typedef-decl name='vb_resolve_options' type-id='81e86a43' id='61df9a6e'/>
    <typedef-decl name='vb_route' type-id='c5eea4d3' id='f5940912'/>
    <typedef-decl name='vb_source' type-id='c96a10af' id='cde8e8bc'/>
    <typedef-decl name='vb_status' type-id='24b8809c' id='8b01a3c3'/>
    <typedef-decl name='vb_status_options' type-id='21882ac1' id='46d69d4a'/>
    <typedef-decl name='vb_step' type-id='84d90070' id='acf1e9ab'/>
    <array-type-def dimensions='1' type-id='8f92235e' size-in-bits='96' id='6f7eb9e8'>
      <subrange length='3' type-id='f0981eeb' id='56f209d2'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='128' id='fa9986a5'>
      <subrange length='16' type-id='f0981eeb' id='848d0938'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b96825af' size-in-bits='16' id='0f4b9e74'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eed'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <type-decl name='unsigned short int' size-in-bits='16' id='f0981eec'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='0f042891' const='yes' id='fb4943b2'/>
    <pointer-type-def type-id='fb4943b2' size-in-bits='64' id='2c556848'/>
    <qualified-type-def type-id='5221b18a' const='yes' id='9fb24b7f'/>
    <pointer-type-def type-id='9fb24b7f' size-in-bits='64' id='baac96cf'/>
    <qualified-type-def type-id='9c313c2d' const='yes' id='c3b7ba7d'/>
    <pointer-type-def type-id='c3b7ba7d' size-in-bits='64' id='713a56f5'/>
    <qualified-type-def type-id='a5bc8bfa' const='yes' id='3ff3070f'/>
    <qualified-type-def type-id='6c71685f' const='yes' id='3ff30710'/>
    <pointer-type-def type-id='3ff3070f' size-in-bits='64' id='d0943f3f'/>
    <pointer-type-def type-id='3ff30710' size-in-bits='64' id='d0943f40'/>
    <qualified-type-def type-id='e90afcdb' const='yes' id='58d50628'/>
    <qualified-type-def type-id='2becc918' const='yes' id='58d50629'/>
    <pointer-type-def type-id='58d50628' size-in-bits='64' id='d9587526'/>
    <pointer-type-def type-id='58d50629' size-in-bits='64' id='d9587527'/>
    <qualified-type-def type-id='c21fa134' const='yes' id='f23d071f'/>
    <qualified-type-def type-id='1f4da14f' const='yes' id='f23d0720'/>
    <pointer-type-def type-id='f23d071f' size-in-bits='64' id='8b12586f'/>
    <pointer-type-def type-id='f23d0720' size-in-bits='64' id='8b125870'/>
    <qualified-type-def type-id='51ee8394' const='yes' id='a0ded4a4'/>
    <pointer-type-def type-id='a0ded4a4' size-in-bits='64' id='ccc89b8a'/>
    <qualified-type-def type-id='da3bd5e9' const='yes' id='e896dab9'/>
    <pointer-type-def type-id='e896dab9' size-in-bits='64' id='b87a1569'/>
    <qualified-type-def type-id='b87a1569' const='yes' id='420d7c06'/>
    <pointer-type-def type-id='420d7c06' size-in-bits='64' id='273a7944'/>
    <pointer-type-def type-id='b87a1569' size-in-bits='64' id='ab2f7879'/>
    <qualified-type-def type-id='ad885f29' const='yes' id='e4da6f39'/>
    <pointer-type-def type-id='e4da6f39' size-in-bits='64' id='56dcdae9'/>
    <qualified-type-def type-id='621cde1b' const='yes' id='20cfcfeb'/>
    <pointer-type-def type-id='20cfcfeb' size-in-bits='64' id='68240cd3'/>
    <qualified-type-def type-id='2ccd54a2' const='yes' id='f996b86f'/>
    <qualified-type-def type-id='a811371f' const='yes' id='f996b870'/>
    <pointer-type-def type-id='f996b86f' size-in-bits='64' id='2d4414a0'/>
    <pointer-type-def type-id='f996b870' size-in-bits='64' id='2d44149f'/>
    <qualified-type-def type-id='1c4d6718' const='yes' id='af10f9c8'/>
    <pointer-type-def type-id='af10f9c8' size-in-bits='64' id='79b95ec6'/>
    <qualified-type-def type-id='f53299a5' const='yes' id='d2c7ac55'/>
    <pointer-type-def type-id='d2c7ac55' size-in-bits='64' id='4f548bed'/>
    <qualified-type-def type-id='e6ff7efb' const='yes' id='0d777deb'/>
    <pointer-type-def type-id='0d777deb' size-in-bits='64' id='f41af6d3'/>
    <pointer-type-def type-id='f41af6d3' size-in-bits='64' id='3f72c9fb'/>
    <qualified-type-def type-id='94e90ca9' const='yes' id='fcfa34fc'/>
    <qualified-type-def type-id='6063a5ac' const='yes' id='fcfa34fd'/>
    <pointer-type-def type-id='fcfa34fc' size-in-bits='64' id='13e12ce2'/>
    <pointer-type-def type-id='fcfa34fd' size-in-bits='64' id='13e12ce3'/>
    <qualified-type-def type-id='c1dd3435' const='yes' id='e900e4c5'/>
    <pointer-type-def type-id='e900e4c5' size-in-bits='64' id='bb68643d'/>
    <qualified-type-def type-id='605bb8fa' const='yes' id='7280394a'/>
    <pointer-type-def type-id='7280394a' size-in-bits='64' id='9fda5220'/>
    <qualified-type-def type-id='843ef65b' const='yes' id='8302f8eb'/>
    <pointer-type-def type-id='8302f8eb' size-in-bits='64' id='fead97d3'/>
    <qualified-type-def type-id='ceb29886' const='yes' id='a13a18d6'/>
    <pointer-type-def type-id='a13a18d6' size-in-bits='64' id='ca7554b4'/>
    <pointer-type-def type-id='ca7554b4' size-in-bits='64' id='54b434ba'/>
    <qualified-type-def type-id='4c68bcb8' const='yes' id='00fd3288'/>
    <pointer-type-def type-id='00fd3288' size-in-bits='64' id='3096b506'/>
    <qualified-type-def type-id='4e08152e' const='yes' id='9cf6d33e'/>
    <pointer-type-def type-id='9cf6d33e' size-in-bits='64' id='2c8e487c'/>
    <qualified-type-def type-id='69926819' const='yes' id='8a998849'/>
    <pointer-type-def type-id='8a998849' size-in-bits='64' id='92b1b3d9'/>
    <pointer-type-def type-id='92b1b3d9' size-in-bits='64' id='e0be4789'/>
    <qualified-type-def type-id='7d9f84d9' const='yes' id='47966189'/>
    <pointer-type-def type-id='47966189' size-in-bits='64' id='54bbb399'/>
    <qualified-type-def type-id='162a189d' const='yes' id='3f5668ca'/>
    <qualified-type-def type-id='99003c9a' const='yes' id='3f5668cb'/>
    <pointer-type-def type-id='3f5668ca' size-in-bits='64' id='950718a0'/>
    <pointer-type-def type-id='3f5668cb' size-in-bits='64' id='950718a1'/>
    <qualified-type-def type-id='6681ee5d' const='yes' id='e4841d72'/>
    <qualified-type-def type-id='3ddfd262' const='yes' id='e4841d73'/>
    <pointer-type-def type-id='e4841d72' size-in-bits='64' id='13fa3188'/>
    <pointer-type-def type-id='e4841d73' size-in-bits='64' id='13fa3189'/>
    <qualified-type-def type-id='5281d1c6' const='yes' id='f8dce0cd'/>
    <qualified-type-def type-id='193b603d' const='yes' id='f8dce0ce'/>
    <pointer-type-def type-id='f8dce0cd' size-in-bits='64' id='aab60ba6'/>
    <pointer-type-def type-id='f8dce0ce' size-in-bits='64' id='aab60ba5'/>
    <qualified-type-def type-id='61df9a6e' const='yes' id='10198f1e'/>
    <pointer-type-def type-id='10198f1e' size-in-bits='64' id='8c3c6edc'/>
    <qualified-type-def type-id='f5940912' const='yes' id='2df72242'/>
    <pointer-type-def type-id='2df72242' size-in-bits='64' id='c40b29b8'/>
    <pointer-type-def type-id='c40b29b8' size-in-bits='64' id='2f9270d6'/>
    <qualified-type-def type-id='cde8e8bc' const='yes' id='4a15c40c'/>
    <pointer-type-def type-id='4a15c40c' size-in-bits='64' id='c643c7d2'/>
    <qualified-type-def type-id='24b8809c' const='yes' id='d23dc7d3'/>
    <qualified-type-def type-id='8b01a3c3' const='yes' id='d23dc7d4'/>
    <pointer-type-def type-id='d23dc7d3' size-in-bits='64' id='f041ccfb'/>
    <pointer-type-def type-id='d23dc7d4' size-in-bits='64' id='f041ccfc'/>
    <pointer-type-def type-id='f041ccfc' size-in-bits='64' id='08956d03'/>
    <qualified-type-def type-id='46d69d4a' const='yes' id='8385ca9a'/>
    <pointer-type-def type-id='8385ca9a' size-in-bits='64' id='bb9e1310'/>
    <qualified-type-def type-id='84d90070' const='yes' id='b672113b'/>
    <qualified-type-def type-id='acf1e9ab' const='yes' id='b672113c'/>
    <pointer-type-def type-id='b672113b' size-in-bits='64' id='4690ddc4'/>
    <pointer-type-def type-id='b672113c' size-in-bits='64' id='4690ddc3'/>
    <pointer-type-def type-id='47b432f8' size-in-bits='64' id='1aaec10e'/>
    <pointer-type-def type-id='1f1cf650' size-in-bits='64' id='a13996c6'/>
    <pointer-type-def type-id='16345fea' size-in-bits='64' id='ec347b78'/>
    <pointer-type-def type-id='9efbfb11' size-in-bits='64' id='b9b212f5'/>
    <pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='06b72fe4' size-in-bits='64' id='e37f0342'/>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <pointer-type-def type-id='2d3b8cbf' size-in-bits='64' id='29c8fcc4'/>
    <pointer-type-def type-id='114091ca' size-in-bits='64' id='2a95a99f'/>
    <pointer-type-def type-id='2a95a99f' size-in-bits='64' id='be9a27ef'/>
    <pointer-type-def type-id='1d1da269' size-in-bits='64' id='748d7570'/>
    <pointer-type-def type-id='51ee8394' size-in-bits='64' id='b13de847'/>
    <pointer-type-def type-id='b13de847' size-in-bits='64' id='7174e397'/>
    <pointer-type-def type-id='621cde1b' size-in-bits='64' id='71136084'/>
    <pointer-type-def type-id='1c4d6718' size-in-bits='64' id='9d046cd5'/>
    <pointer-type-def type-id='9d046cd5' size-in-bits='64' id='2cf7956d'/>
    <pointer-type-def type-id='c1dd3435' size-in-bits='64' id='41337124'/>
    <pointer-type-def type-id='41337124' size-in-bits='64' id='b1faf90a'/>
    <pointer-type-def type-id='605bb8fa' size-in-bits='64' id='6cd05ee7'/>
    <pointer-type-def type-id='6cd05ee7' size-in-bits='64' id='19053cb7'/>
    <pointer-type-def type-id='cde8e8bc' size-in-bits='64' id='984d9207'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <class-decl name='ibv_context' is-struct='yes' visibility='default' is-declaration-only='yes' id='47b432f8'/>
    <class-decl name='ibv_qp' is-struct='yes' visibility='default' is-declaration-only='yes' id='1f1cf650'/>
    <class-decl name='ibv_qp_attr' is-struct='yes' visibility='default' is-declaration-only='yes' id='16345fea'/>
    <class-decl name='vb_ctx' is-struct='yes' visibility='default' is-declaration-only='yes' id='74b786f7'/>
    <class-decl name='vb_ep' is-struct='yes' visibility='default' is-declaration-only='yes' id='cc8b5e7f'/>
    <class-decl name='vb_group' is-struct='yes' visibility='default' is-declaration-only='yes' id='48054565'/>
    <class-decl name='vb_listener' is-struct='yes' visibility='default' is-declaration-only='yes' id='72e6293e'/>
    <class-decl name='vb_mem' is-struct='yes' visibility='default' is-declaration-only='yes' id='7417cd6f'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='vb_error' mangled-name='vb_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_error@@VERBENA_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vb_error_id' mangled-name='vb_error_id' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_error_id@@VERBENA_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vb_strerror' mangled-name='vb_strerror' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_strerror@@VERBENA_1.0'>
      <parameter type-id='95e97e5e'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vb_version' mangled-name='vb_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_version@@VERBENA_1.0'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vb_barrier' mangled-name='vb_barrier' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_barrier@@VERBENA_1.0'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_broadcast' mangled-name='vb_broadcast' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_broadcast@@VERBENA_1.0'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_scatter' mangled-name='vb_scatter' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_scatter@@VERBENA_1.0'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_gather' mangled-name='vb_gather' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_gather@@VERBENA_1.0'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_all_gather' mangled-name='vb_all_gather' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_all_gather@@VERBENA_1.0'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_all_to_all' mangled-name='vb_all_to_all' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_all_to_all@@VERBENA_1.0'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_all_to_all_varying' mangled-name='vb_all_to_all_varying' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_all_to_all_varying@@VERBENA_1.0'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='2c556848'/>
      <parameter type-id='2c556848'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_open' mangled-name='vb_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_open@@VERBENA_1.0'>
      <parameter type-id='92b1b3d9'/>
      <parameter type-id='be9a27ef'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_ctx_query' mangled-name='vb_ctx_query' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_ctx_query@@VERBENA_1.1'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='e0be4789'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_close' mangled-name='vb_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_close@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_poll' mangled-name='vb_poll' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_poll@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='71136084'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_event_error' mangled-name='vb_event_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_event_error@@VERBENA_1.1'>
      <parameter type-id='68240cd3'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vb_event_error_id' mangled-name='vb_event_error_id' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_event_error_id@@VERBENA_1.1'>
      <parameter type-id='68240cd3'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vb_fd' mangled-name='vb_fd' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_fd@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_wake' mangled-name='vb_wake' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_wake@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_keep' mangled-name='vb_keep' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_keep@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_release' mangled-name='vb_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_release@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_cancel' mangled-name='vb_cancel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_cancel@@VERBENA_1.1'>
      <parameter type-id='b13de847'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_interrupt' mangled-name='vb_interrupt' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_interrupt@@VERBENA_1.1'>
      <parameter type-id='2a95a99f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_interrupt_clear' mangled-name='vb_interrupt_clear' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_interrupt_clear@@VERBENA_1.1'>
      <parameter type-id='2a95a99f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_interrupt_when' mangled-name='vb_interrupt_when' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_interrupt_when@@VERBENA_1.1'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='b9b212f5'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_listen' mangled-name='vb_listen' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_listen@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='56dcdae9'/>
      <parameter type-id='b1faf90a'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_listener_port' mangled-name='vb_listener_port' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_listener_port@@VERBENA_1.0'>
      <parameter type-id='bb68643d'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_listener_close' mangled-name='vb_listener_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_listener_close@@VERBENA_1.0'>
      <parameter type-id='41337124'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_accept' mangled-name='vb_accept' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_accept@@VERBENA_1.0'>
      <parameter type-id='41337124'/>
      <parameter type-id='2c8e487c'/>
      <parameter type-id='7174e397'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_reject' mangled-name='vb_reject' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_reject@@VERBENA_1.0'>
      <parameter type-id='41337124'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_connect' mangled-name='vb_connect' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_connect@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='56dcdae9'/>
      <parameter type-id='7174e397'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_ep_close' mangled-name='vb_ep_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_ep_close@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_ep_pause' mangled-name='vb_ep_pause' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_ep_pause@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_ep_set_user' mangled-name='vb_ep_set_user' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_ep_set_user@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vb_ep_error' mangled-name='vb_ep_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_ep_error@@VERBENA_1.0'>
      <parameter type-id='ccc89b8a'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vb_ep_query' mangled-name='vb_ep_query' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_ep_query@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='ab2f7879'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_join' mangled-name='vb_group_join' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_join@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='4f548bed'/>
      <parameter type-id='2cf7956d'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_join_with' mangled-name='vb_group_join_with' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_join_with@@VERBENA_1.1'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='4f548bed'/>
      <parameter type-id='29c8fcc4'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='2cf7956d'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_rank' mangled-name='vb_group_rank' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_rank@@VERBENA_1.0'>
      <parameter type-id='79b95ec6'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_size' mangled-name='vb_group_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_size@@VERBENA_1.0'>
      <parameter type-id='79b95ec6'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_ep' mangled-name='vb_group_ep' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_ep@@VERBENA_1.0'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='7174e397'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_flush' mangled-name='vb_group_flush' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_flush@@VERBENA_1.1'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_split' mangled-name='vb_group_split' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_split@@VERBENA_1.1'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='2c8e487c'/>
      <parameter type-id='2cf7956d'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_free' mangled-name='vb_group_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_free@@VERBENA_1.1'>
      <parameter type-id='9d046cd5'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_error' mangled-name='vb_group_error' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_error@@VERBENA_1.1'>
      <parameter type-id='79b95ec6'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vb_put_list' mangled-name='vb_put_list' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_put_list@@VERBENA_1.1'>
      <parameter type-id='b13de847'/>
      <parameter type-id='54bbb399'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_get_list' mangled-name='vb_get_list' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_get_list@@VERBENA_1.1'>
      <parameter type-id='b13de847'/>
      <parameter type-id='54bbb399'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_mem_alloc' mangled-name='vb_mem_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_mem_alloc@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='fead97d3'/>
      <parameter type-id='19053cb7'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_mem_register' mangled-name='vb_mem_register' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_mem_register@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='fead97d3'/>
      <parameter type-id='19053cb7'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_mem_register_dmabuf' mangled-name='vb_mem_register_dmabuf' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_mem_register_dmabuf@@VERBENA_1.1'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='fead97d3'/>
      <parameter type-id='19053cb7'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_mem_cards' mangled-name='vb_mem_cards' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_mem_cards@@VERBENA_1.1'>
      <parameter type-id='9fda5220'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vb_mem_free' mangled-name='vb_mem_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_mem_free@@VERBENA_1.0'>
      <parameter type-id='6cd05ee7'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_mem_base' mangled-name='vb_mem_base' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_mem_base@@VERBENA_1.0'>
      <parameter type-id='9fda5220'/>
      <return type-id='eaa32e2f'/>
    </function-decl>
    <function-decl name='vb_mem_key' mangled-name='vb_mem_key' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_mem_key@@VERBENA_1.0'>
      <parameter type-id='9fda5220'/>
      <parameter type-id='78c01427'/>
      <return type-id='eaa32e2f'/>
    </function-decl>
    <function-decl name='vb_key_check' mangled-name='vb_key_check' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_key_check@@VERBENA_1.0'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_multicast_join' mangled-name='vb_multicast_join' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_multicast_join@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='3096b506'/>
      <parameter type-id='7174e397'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_multicast_recv' mangled-name='vb_multicast_recv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_multicast_recv@@VERBENA_1.1'>
      <parameter type-id='b13de847'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <parameter type-id='984d9207'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_multicast_query' mangled-name='vb_multicast_query' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_multicast_query@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='54b434ba'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_multicast_probe' mangled-name='vb_multicast_probe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_multicast_probe@@VERBENA_1.0'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='3096b506'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_discover' mangled-name='vb_discover' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_discover@@VERBENA_1.0'>
      <parameter type-id='3f72c9fb'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_host_free' mangled-name='vb_host_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_host_free@@VERBENA_1.0'>
      <parameter type-id='f41af6d3'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vb_host_find_address' mangled-name='vb_host_find_address' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_host_find_address@@VERBENA_1.0'>
      <parameter type-id='f41af6d3'/>
      <parameter type-id='baac96cf'/>
      <parameter type-id='d0943f40'/>
      <return type-id='d0943f40'/>
    </function-decl>
    <function-decl name='vb_port_selected' mangled-name='vb_port_selected' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_port_selected@@VERBENA_1.0'>
      <parameter type-id='f41af6d3'/>
      <parameter type-id='13fa3189'/>
      <parameter type-id='80f4b756'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_device_check_room' mangled-name='vb_device_check_room' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_device_check_room@@VERBENA_1.1'>
      <parameter type-id='8b125870'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='8f92235e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_resolve' mangled-name='vb_resolve' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_resolve@@VERBENA_1.0'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='8c3c6edc'/>
      <parameter type-id='2f9270d6'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_route_free' mangled-name='vb_route_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_route_free@@VERBENA_1.0'>
      <parameter type-id='c40b29b8'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vb_all_reduce' mangled-name='vb_all_reduce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_all_reduce@@VERBENA_1.1'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_reduce' mangled-name='vb_reduce' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_reduce@@VERBENA_1.1'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_reduce_scatter' mangled-name='vb_reduce_scatter' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_reduce_scatter@@VERBENA_1.1'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_ctx_status' mangled-name='vb_ctx_status' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_ctx_status@@VERBENA_1.1'>
      <parameter type-id='2a95a99f'/>
      <parameter type-id='08956d03'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_status_query' mangled-name='vb_status_query' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_status_query@@VERBENA_1.1'>
      <parameter type-id='bb9e1310'/>
      <parameter type-id='08956d03'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_status_free' mangled-name='vb_status_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_status_free@@VERBENA_1.1'>
      <parameter type-id='f041ccfc'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vb_recv_tagged' mangled-name='vb_recv_tagged' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_recv_tagged@@VERBENA_1.1'>
      <parameter type-id='b13de847'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='748d7570'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_send' mangled-name='vb_group_send' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_send@@VERBENA_1.1'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_group_recv' mangled-name='vb_group_recv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_group_recv@@VERBENA_1.1'>
      <parameter type-id='9d046cd5'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='748d7570'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_send' mangled-name='vb_send' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_send@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_try_send' mangled-name='vb_try_send' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_try_send@@VERBENA_1.1'>
      <parameter type-id='b13de847'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_recv' mangled-name='vb_recv' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_recv@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='78c01427'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_put' mangled-name='vb_put' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_put@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_recv_notification' mangled-name='vb_recv_notification' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_recv_notification@@VERBENA_1.1'>
      <parameter type-id='b13de847'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_get' mangled-name='vb_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_get@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_fetch_add' mangled-name='vb_fetch_add' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_fetch_add@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_compare_swap' mangled-name='vb_compare_swap' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_compare_swap@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_flush' mangled-name='vb_flush' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_flush@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_port_addresses' mangled-name='vb_port_addresses' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_port_addresses@@VERBENA_1.0'>
      <parameter type-id='1aaec10e'/>
      <parameter type-id='b96825af'/>
      <parameter type-id='e37f0342'/>
      <parameter type-id='95e97e5e'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_qp_attr' mangled-name='vb_qp_attr' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_qp_attr@@VERBENA_1.0'>
      <parameter type-id='c40b29b8'/>
      <parameter type-id='d412ad8a'/>
      <parameter type-id='002258df'/>
      <parameter type-id='8f92235e'/>
      <parameter type-id='ec347b78'/>
      <parameter type-id='7292109c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vb_connect_qp' mangled-name='vb_connect_qp' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vb_connect_qp@@VERBENA_1.0'>
      <parameter type-id='b13de847'/>
      <parameter type-id='a13996c6'/>
      <parameter type-id='2c8e487c'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-type size-in-bits='64' id='9efbfb11'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='ce1aacf3'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='95e97e5e'/>
    </function-type>
  </abi-instr>
</abi-corpus>
