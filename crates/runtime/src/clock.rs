//! The wall clock. It stamps things for people; leases and timeouts never rely on it.

use rioni_model::timestamp::Timestamp;

pub fn now() -> Timestamp {
    Timestamp::from_millis(chrono::Utc::now().timestamp_millis())
}
