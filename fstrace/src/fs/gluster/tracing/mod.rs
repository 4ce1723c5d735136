use crate::fs::tracing::Client;

pub static CLIENT: Client = Client;
