//! The flags of `rioni relay`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};
use rioni_client::{Client, Start};
use rioni_link::Congestion;
use rioni_terminal::{
    connection::server_url,
    credentials::Credentials,
    exit::{AtEndpoint, Usage},
    values,
};
use url::Url;
use uuid::Uuid;

use super::selection::Selection;
use crate::endpoint::{
    Endpoint,
    flags::{Address, FromAccess, ToAccess, address},
};

const LEAST_SYNC_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Side {
    From,
    To,
}

#[derive(Clone)]
enum Place {
    One(Address),
    Site(Url),
}

#[derive(Args)]
pub struct Arguments {
    /// The source: http(s)://HOST/event-types/NAME, kafka://BROKERS/TOPIC, or with --event-type http(s)://HOST
    #[arg(long, value_parser = place, value_name = "END")]
    from: Place,
    /// The target, in the same form
    #[arg(long, value_parser = place, value_name = "END")]
    to: Place,
    /// Copy the event types of this name or pattern, such as 'order.*', and new ones too; may be repeated, or separated by commas
    #[arg(long, value_delimiter = ',', value_name = "PATTERN", conflicts_with_all = ["subscription", "from_schema_registry"])]
    event_type: Vec<String>,
    /// Leave these out
    #[arg(
        long,
        value_delimiter = ',',
        value_name = "PATTERN",
        requires = "event_type"
    )]
    except: Vec<String>,
    /// Keep copies of the source's subscriptions at the target, and move their cursors so often [default: 2s]
    #[arg(long, num_args = 0..=1, default_missing_value = "2s", value_parser = values::duration, value_name = "TIME", conflicts_with = "plain")]
    pub(super) sync_subscriptions: Option<Duration>,
    /// Reach that end over QUIC, at the UDP port with its URL's number; may be repeated
    #[arg(long, value_delimiter = ',', value_name = "END")]
    quic: Vec<Side>,
    /// Send to a bus over TCP with this congestion control of Linux, such as bbr
    #[arg(long, value_name = "NAME")]
    tcp_congestion: Option<Congestion>,
    /// Make a missing target like the source
    #[arg(long)]
    pub(super) create: bool,
    /// Where a new relay starts: begin, end, a time in RFC 3339, or an age such as 2h
    #[arg(long, default_value = "begin", value_parser = values::start, value_name = "START")]
    pub(super) start: Start,
    /// Exit when the backlog is empty
    #[arg(long)]
    pub(super) once: bool,
    /// Keep refused events in this file or end, and go on
    #[arg(long, value_name = "FILE|END")]
    pub(super) park: Option<String>,
    /// Relays with the same ends and name share the work and the position
    #[arg(long, default_value = "default")]
    pub(super) name: String,
    /// Read the source through this subscription
    #[arg(long, value_name = "ID", conflicts_with = "start")]
    pub(super) subscription: Option<Uuid>,
    /// Leave the target's schema and partitions alone
    #[arg(long)]
    pub(super) no_follow: bool,
    /// Treat that end as a Nakadi, without replication; may be repeated
    #[arg(long, value_delimiter = ',', value_name = "END")]
    pub(super) plain: Vec<Side>,
    /// Turn Confluent-framed records into JSON with this registry, as http(s)://[USER:PASSWORD@]HOST[:PORT][/PATH]
    #[arg(
        long,
        env = "RIONI_FROM_SCHEMA_REGISTRY",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub(super) from_schema_registry: Option<String>,
    /// Trust only the certificate authorities in this PEM file for that registry
    #[arg(
        long,
        env = "RIONI_FROM_SCHEMA_REGISTRY_CA_FILE",
        requires = "from_schema_registry",
        value_name = "FILE"
    )]
    pub(super) from_schema_registry_ca_file: Option<PathBuf>,
    /// Serve metrics for Prometheus at this address
    #[arg(long, value_name = "ADDRESS")]
    pub(super) metrics_listen: Option<String>,
    #[command(flatten)]
    from_access: FromAccess,
    #[command(flatten)]
    pub(super) to_access: ToAccess,
}

/// What the flags ask to be copied.
pub enum Plan {
    One(Box<[End; 2]>),
    Many(Box<[Site; 2]>, Selection),
}

#[derive(Clone)]
pub struct End {
    pub address: Address,
    pub endpoint: Endpoint,
}

/// A whole bus. Its event types share its connections.
pub struct Site {
    pub base: Url,
    pub client: Client,
}

impl Site {
    pub fn end(&self, name: &str) -> End {
        End {
            address: Address::Bus {
                base: self.base.clone(),
                name: name.to_owned(),
            },
            endpoint: Endpoint::Bus(self.client.event_type(name)),
        }
    }
}

impl Side {
    pub fn flag(self) -> &'static str {
        match self {
            Self::From => "from",
            Self::To => "to",
        }
    }

    pub fn at(self, place: &impl ToString) -> AtEndpoint {
        AtEndpoint(self.flag(), place.to_string())
    }
}

impl Arguments {
    pub fn plan(&self) -> anyhow::Result<Plan> {
        if self
            .sync_subscriptions
            .is_some_and(|every| every < LEAST_SYNC_INTERVAL)
        {
            bail!(Usage("--sync-subscriptions takes a time of at least 100ms"));
        }
        match (&self.from, &self.to, self.event_type.is_empty()) {
            (Place::One(from), Place::One(to), true) => Ok(Plan::One(
                [self.end(Side::From, from)?, self.end(Side::To, to)?].into(),
            )),
            (Place::Site(from), Place::Site(to), false) => {
                let sites = [self.site(Side::From, from)?, self.site(Side::To, to)?];
                Ok(Plan::Many(
                    sites.into(),
                    Selection::new(&self.event_type, &self.except).map_err(Usage)?,
                ))
            }
            (.., true) => bail!(Usage(
                "--from and --to take http(s)://HOST/event-types/NAME or kafka://BROKERS/TOPIC, or two servers' URLs with --event-type"
            )),
            (.., false) => bail!(Usage(
                "with --event-type, --from and --to take the servers' URLs alone, such as https://east.example.org"
            )),
        }
    }

    fn end(&self, side: Side, address: &Address) -> anyhow::Result<End> {
        let endpoint = match (address, side) {
            (Address::Bus { base, name }, _) => return Ok(self.site(side, base)?.end(name)),
            _ if self.quic.contains(&side) => {
                bail!(Usage("--quic is for a Rioni, and not for a topic"))
            }
            (_, Side::From) => self.from_access.endpoint(address),
            (_, Side::To) => self.to_access.endpoint(address),
        };
        Ok(End {
            endpoint: endpoint.with_context(|| side.at(address))?,
            address: address.clone(),
        })
    }

    fn site(&self, side: Side, base: &Url) -> anyhow::Result<Site> {
        let credentials = match side {
            Side::From => self.from_access.credentials(),
            Side::To => self.to_access.credentials(),
        };
        let client = self.client(side, base, credentials);
        let client = client.with_context(|| side.at(&base.origin().ascii_serialization()))?;
        Ok(Site {
            base: base.clone(),
            client,
        })
    }

    fn client(
        &self,
        side: Side,
        base: &Url,
        credentials: Credentials,
    ) -> rioni_client::Result<Client> {
        let ca_file = credentials.ca_file.clone();
        let client = credentials.client(base)?;
        let transport = match self.tcp_congestion.clone() {
            _ if self.quic.contains(&side) => rioni_link::over_quic(base, ca_file.as_deref())?,
            Some(congestion) => rioni_link::over_tcp(congestion, ca_file.as_deref())?,
            None => return Ok(client),
        };
        Ok(client.with_transport(transport))
    }
}

fn place(text: &str) -> Result<Place, &'static str> {
    let text = text.trim().trim_end_matches('/');
    match address(text) {
        Ok(one) => Ok(Place::One(one)),
        Err(cause) if text.starts_with("kafka:") || text.contains("/event-types/") => Err(cause),
        Err(cause) => {
            let base = server_url(text.strip_suffix("/event-types").unwrap_or(text));
            base.map(Place::Site).map_err(|_| cause)
        }
    }
}
