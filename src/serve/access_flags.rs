//! The flags that give rights and set quotas.

use clap::{Args, value_parser};
use rioni_bus::admin::QuotaLimits;
use rioni_model::{access::Attribute, rights::StaticRights};

#[derive(Args)]
#[command(next_help_heading = "Authorization")]
pub struct AccessFlags {
    /// An administrator of the gateway, such as team:platform; may be repeated. In the variable, separated by commas
    #[arg(
        long,
        env = "RIONI_ADMIN",
        value_delimiter = ',',
        value_name = "TYPE:VALUE"
    )]
    admin: Vec<Attribute>,
    /// A caller that may read every event type and subscription, such as an archiver; may be repeated
    #[arg(
        long,
        env = "RIONI_ALL_DATA_READER",
        value_delimiter = ',',
        value_name = "TYPE:VALUE"
    )]
    all_data_reader: Vec<Attribute>,
    /// A caller that may replicate the event types that it may read or write, such as a relay; may be repeated
    #[arg(
        long,
        env = "RIONI_REPLICATOR",
        value_delimiter = ',',
        value_name = "TYPE:VALUE"
    )]
    replicator: Vec<Attribute>,
    /// Refuse event types and subscriptions without an authorization section
    #[arg(long, env = "RIONI_REQUIRE_AUTHORIZATION")]
    require_authorization: bool,
    /// Put before a caller's name when it is hashed for the audit log
    #[arg(
        long,
        env = "RIONI_AUDIT_SALT",
        hide_env_values = true,
        default_value = "",
        hide_default_value = true,
        value_name = "TEXT"
    )]
    pub audit_salt: String,
    /// Requests of one client on this node; past it, 429
    #[arg(long, env = "RIONI_QUOTA_REQUESTS_PER_SECOND", value_parser = value_parser!(u64).range(1..), value_name = "N")]
    quota_requests_per_second: Option<u64>,
    /// Request bodies of one client on this node, after decompression; past it, 429
    #[arg(long, env = "RIONI_QUOTA_BYTES_PER_SECOND", value_parser = value_parser!(u64).range(1..), value_name = "BYTES")]
    quota_bytes_per_second: Option<u64>,
}

impl AccessFlags {
    pub fn static_rights(&self) -> StaticRights {
        StaticRights {
            admins: self.admin.clone(),
            all_data_readers: self.all_data_reader.clone(),
            replicators: self.replicator.clone(),
            require_authorization: self.require_authorization,
        }
    }

    pub fn quotas(&self) -> QuotaLimits {
        QuotaLimits {
            requests_per_second: self.quota_requests_per_second,
            bytes_per_second: self.quota_bytes_per_second,
        }
    }
}
