//! Watching and restraining callers: the audit log and quotas.

mod audit;
mod quotas;

pub use self::{
    audit::{Audit, AuditEntry, Resource},
    quotas::{Account, QuotaLimits, Quotas},
};
