//! Maps the opcodes of Lustre's requests to operations.

use crate::fs::diagnosis::Protocol;
use crate::model::OpRole::ProtocolLock;
use crate::model::Operation as O;

#[rustfmt::skip]
pub static REQUESTS: Protocol = Protocol(&[
    (1, O::metadata("ost_getattr")), (2, O::metadata("ost_setattr")), (3, O::reading("ost_read")),
    (4, O::writing("ost_write")), (5, O::metadata("ost_create")), (6, O::metadata("ost_destroy")),
    (7, O::metadata("ost_get_info")), (8, O::metadata("ost_connect")),
    (9, O::metadata("ost_disconnect")), (10, O::data("ost_punch")), (13, O::metadata("ost_statfs")),
    (16, O::data("ost_sync")), (17, O::metadata("ost_set_info")), (19, O::metadata("ost_quotactl")),
    (21, O::data("ost_ladvise")), (22, O::data("ost_fallocate")), (23, O::metadata("ost_seek")),
    (33, O::metadata("mds_getattr")), (34, O::metadata("mds_getattr_lock").with(ProtocolLock)),
    (35, O::metadata("mds_close")), (36, O::metadata("mds_reint")),
    (37, O::metadata("mds_readpage")), (38, O::metadata("mds_connect")),
    (39, O::metadata("mds_disconnect")), (40, O::metadata("mds_get_root")),
    (41, O::metadata("mds_statfs")), (44, O::metadata("mds_sync")),
    (46, O::metadata("mds_set_info")), (48, O::metadata("mds_quotactl")),
    (49, O::metadata("mds_getxattr")), (53, O::metadata("mds_get_info")),
    (54, O::metadata("mds_hsm_state_get")), (55, O::metadata("mds_hsm_state_set")),
    (56, O::metadata("mds_hsm_action")), (57, O::metadata("mds_hsm_progress")),
    (58, O::metadata("mds_hsm_request")), (61, O::metadata("mds_swap_layouts")),
    (62, O::metadata("mds_rmfid")), (63, O::metadata("mds_batch")),
    (101, O::metadata("ldlm_enqueue").with(ProtocolLock)),
    (102, O::metadata("ldlm_convert").with(ProtocolLock)),
    (103, O::metadata("ldlm_cancel").with(ProtocolLock)), (400, O::metadata("obd_ping")),
    (700, O::metadata("seq_query")), (900, O::metadata("fld_query")),
    (901, O::metadata("fld_read")),
]);

pub fn name(opcode: u16) -> Option<&'static str> {
    REQUESTS.name(opcode)
}
