//! Signing secrets and signatures, as Standard Webhooks specifies them.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use rioni_model::{subscription::delivery::credentials::Credentials, timestamp::Timestamp};
use serde::{Deserialize, Serialize};

const PREFIX: &str = "whsec_";
const MAX_RETIRED: usize = 4;

/// This JSON form is the stored one. It has no `Debug`, to keep it out of logs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secrets {
    current: String,
    /// Newest first, each with the time until which it signs too.
    retired: Vec<(String, Timestamp)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials: Option<Credentials>,
}

impl Secrets {
    pub fn generate() -> Self {
        let mut key = [0; 32];
        aws_lc_rs::rand::fill(&mut key).expect("the system has a source of randomness");
        Self {
            current: format!("{PREFIX}{}", STANDARD.encode(key)),
            retired: Vec::new(),
            credentials: None,
        }
    }

    pub fn reveal(&self) -> String {
        self.current.clone()
    }

    /// No older secret outlives the overlap, so a rotation without one revokes them all.
    pub fn rotated(self, now: Timestamp, overlap: Duration) -> Self {
        let end = Timestamp::from_millis(now.millis() + overlap.as_millis() as i64);
        let older = [(self.current, end)].into_iter().chain(self.retired);
        let living = older
            .map(|(secret, until)| (secret, until.min(end)))
            .filter(|(_, until)| *until > now);
        Self {
            retired: living.take(MAX_RETIRED).collect(),
            credentials: self.credentials,
            ..Self::generate()
        }
    }

    /// The value of `webhook-signature`, for a body that comes in pieces.
    pub fn sign(
        &self,
        id: &str,
        now: Timestamp,
        body: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> String {
        let retired = self.retired.iter().filter(|(_, until)| *until > now);
        let secrets = [&self.current]
            .into_iter()
            .chain(retired.map(|(secret, _)| secret));
        let mut macs = Vec::from_iter(secrets.filter_map(|secret| {
            let key = STANDARD.decode(secret.strip_prefix(PREFIX)?).ok()?;
            let mut mac = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &key));
            mac.update(format!("{id}.{}.", now.millis() / 1000).as_bytes());
            Some(mac)
        }));
        for piece in body {
            macs.iter_mut().for_each(|mac| mac.update(piece.as_ref()));
        }
        let signatures = macs
            .into_iter()
            .map(|mac| format!("v1,{}", STANDARD.encode(mac.sign())));
        Vec::from_iter(signatures).join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retired_secret_signs_until_its_overlap_ends() {
        let at = |seconds: i64| Timestamp::from_millis(seconds * 1000);
        let rotated = |overlaps: &[u64]| {
            let rotate = |secrets: Secrets, overlap: &u64| {
                secrets.rotated(at(0), Duration::from_secs(*overlap))
            };
            overlaps.iter().fold(Secrets::generate(), rotate)
        };
        for (overlaps, seconds, signatures) in [
            (&[][..], 0, 1),
            (&[60], 59, 2),
            (&[60], 60, 1),
            (&[10, 60], 30, 2),
            (&[60, 0], 0, 1),
            (&[60; 9], 0, 5),
        ] {
            let header = rotated(overlaps).sign("id", at(seconds), [b"{}"]);
            assert_eq!(
                header.split(' ').count(),
                signatures,
                "{overlaps:?} at {seconds}"
            );
        }
    }
}
