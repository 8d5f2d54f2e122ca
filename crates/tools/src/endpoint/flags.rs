//! The endpoints of `rioni relay` and `rioni lag`, each with its own credentials.

use std::{fmt, path::PathBuf, time::Duration};

use clap::Args;
use rioni_log::KafkaSettings;
use rioni_model::source::is_topic_name;
use rioni_terminal::{
    connection, credential_flags, credentials::Credentials, kafka_options::read_kafka_options,
    values,
};
use url::Url;

use super::{Endpoint, TopicEndpoint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Bus { base: Url, name: String },
    Topic { brokers: String, topic: String },
}

pub fn address(text: &str) -> Result<Address, &'static str> {
    const EXPECTED: &str = "expected http(s)://HOST/event-types/NAME or kafka://BROKERS/TOPIC";
    let text = text.trim().trim_end_matches('/');
    if let Some(rest) = text.strip_prefix("kafka://") {
        let (brokers, topic) = rest.split_once('/').ok_or(EXPECTED)?;
        if brokers.is_empty() || brokers.contains('@') {
            return Err("expected brokers such as kafka-1:9092,kafka-2:9092, with no password");
        }
        if !is_topic_name(topic) {
            return Err(
                "a topic's name has at most 249 letters, digits, dots, hyphens and underscores",
            );
        }
        return Ok(Address::Topic {
            brokers: brokers.to_owned(),
            topic: topic.to_owned(),
        });
    }
    let (base, name) = text.rsplit_once("/event-types/").ok_or(EXPECTED)?;
    let name = values::name(name.strip_suffix("/events").unwrap_or(name))?;
    if name.contains(['/', '?', '#']) {
        return Err(EXPECTED);
    }
    Ok(Address::Bus {
        base: connection::server_url(base)?,
        name,
    })
}

impl Address {
    pub fn name(&self) -> &str {
        match self {
            Self::Bus { name, .. } | Self::Topic { topic: name, .. } => name,
        }
    }
}

/// Without any password.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bus { base, name } => {
                let origin = base.origin().ascii_serialization();
                let path = base.path().trim_end_matches('/');
                write!(f, "{origin}{path}/event-types/{name}")
            }
            Self::Topic { brokers, topic } => write!(f, "kafka://{brokers}/{topic}"),
        }
    }
}

fn topic_endpoint(brokers: &str, topic: &str, options: Vec<(String, String)>) -> Endpoint {
    Endpoint::Topic(TopicEndpoint {
        topic: topic.to_owned(),
        settings: KafkaSettings::of_tool(brokers, options, CONNECT_TIMEOUT),
    })
}

macro_rules! access_flags {
    ($($name:ident, $credentials:ident: $flag:literal, $variable:literal;)+) => {$(
        credential_flags!($credentials, concat!($flag, "-"), concat!($variable, "_"), false, concat!("Credentials for --", $flag));

        #[derive(Args)]
        #[command(next_help_heading = concat!("Credentials for --", $flag))]
        pub struct $name {
            #[command(flatten)]
            credentials: $credentials,
            /// A setting of librdkafka; may be repeated
            #[arg(long = concat!($flag, "-kafka-option"), id = concat!($flag, "-kafka-option"), value_name = "KEY=VALUE")]
            kafka_options: Vec<String>,
            /// A file of such settings, one on each line
            #[arg(long = concat!($flag, "-kafka-options-file"), id = concat!($flag, "-kafka-options-file"), env = concat!($variable, "_KAFKA_OPTIONS_FILE"), value_name = "FILE")]
            kafka_options_file: Option<PathBuf>,
        }

        impl $name {
            pub fn credentials(&self) -> Credentials {
                self.credentials.given()
            }

            pub fn endpoint(&self, address: &Address) -> anyhow::Result<Endpoint> {
                match address {
                    Address::Bus { base, name } => {
                        let client = self.credentials().client(base)?;
                        Ok(Endpoint::Bus(client.event_type(name)))
                    }
                    Address::Topic { brokers, topic } => {
                        let file = self.kafka_options_file.as_deref();
                        let mut options = read_kafka_options(concat!("--", $flag, "-"), file, &self.kafka_options)?;
                        let authorities = self.credentials.ca_file.iter().map(|path| path.display().to_string());
                        options.extend(authorities.map(|path| ("ssl.ca.location".to_owned(), path)));
                        Ok(topic_endpoint(brokers, topic, options))
                    }
                }
            }
        }
    )+};
}

access_flags! {
    FromAccess, FromCredentials: "from", "RIONI_FROM";
    ToAccess, ToCredentials: "to", "RIONI_TO";
    SourceAccess, SourceCredentials: "source", "RIONI_SOURCE";
    TargetAccess, TargetCredentials: "target", "RIONI_TARGET";
    OutputAccess, OutputCredentials: "output", "RIONI_OUTPUT";
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_names_an_event_type_or_a_topic() {
        for (text, shown) in [
            (
                "https://me:secret@bus/api/event-types/a.b/events/",
                Some("https://bus/api/event-types/a.b"),
            ),
            (
                "localhost:8080/event-types/events",
                Some("http://localhost:8080/event-types/events"),
            ),
            ("kafka://a:1,b:2/orders", Some("kafka://a:1,b:2/orders")),
            ("kafka://a:1/", None),
            ("kafka://a:1/^.*", None),
            ("kafka://me:secret@a:1/orders", None),
            ("https://bus/event-types/", None),
            ("https://bus/event-types/a/schemas", None),
            ("ftp://bus/event-types/a", None),
        ] {
            assert_eq!(
                address(text).ok().map(|found| found.to_string()).as_deref(),
                shown,
                "{text}"
            );
        }
    }
}
