//! The names of the protocol's requests, by their numbers on the wire.

#[rustfmt::skip]
pub fn name(opcode: u16) -> Option<&'static str> {
    Some(match opcode {
        1 => "ost_getattr", 2 => "ost_setattr", 3 => "ost_read", 4 => "ost_write",
        5 => "ost_create", 6 => "ost_destroy", 7 => "ost_get_info", 8 => "ost_connect",
        9 => "ost_disconnect", 10 => "ost_punch", 13 => "ost_statfs", 16 => "ost_sync",
        17 => "ost_set_info", 19 => "ost_quotactl", 21 => "ost_ladvise", 22 => "ost_fallocate",
        23 => "ost_seek", 33 => "mds_getattr", 34 => "mds_getattr_lock", 35 => "mds_close",
        36 => "mds_reint", 37 => "mds_readpage", 38 => "mds_connect", 39 => "mds_disconnect",
        40 => "mds_get_root", 41 => "mds_statfs", 44 => "mds_sync", 46 => "mds_set_info",
        48 => "mds_quotactl", 49 => "mds_getxattr", 53 => "mds_get_info",
        54 => "mds_hsm_state_get", 55 => "mds_hsm_state_set", 56 => "mds_hsm_action",
        57 => "mds_hsm_progress", 58 => "mds_hsm_request", 61 => "mds_swap_layouts",
        62 => "mds_rmfid", 63 => "mds_batch", 101 => "ldlm_enqueue", 102 => "ldlm_convert",
        103 => "ldlm_cancel", 400 => "obd_ping", 700 => "seq_query", 900 => "fld_query",
        901 => "fld_read",
        _ => return None,
    })
}
