//! What a caller may do. Every decision on access is made here.

use std::sync::Arc;

use super::{
    access::{Attribute, Authorization, Identity},
    errors::{FieldErrors, Invalid},
    event_type::EventType,
    gateway::{BlacklistKind, Feature, Gateway},
    kpi::KpiType,
    name::EventTypeName,
    quoted,
    subscription::Subscription,
    system_types::SystemType,
    text_enum,
};

text_enum! {
    /// Anyone on any of a resource's lists may view it. The other three are independent.
    Right { View = "VIEW", Read = "READ", Write = "WRITE", Admin = "ADMIN" }
}

#[derive(Clone, Debug)]
pub enum Caller {
    /// Authentication is off.
    Anyone,
    Bearer(Arc<Identity>),
    /// The bus, writing to its own event types.
    Server,
}

impl Caller {
    pub fn identity(&self) -> Option<&Arc<Identity>> {
        match self {
            Self::Bearer(identity) => Some(identity),
            Self::Anyone | Self::Server => None,
        }
    }
}

/// The rights that flags give, which no request can change.
#[derive(Debug, Default)]
pub struct StaticRights {
    /// On all three of the gateway's lists.
    pub admins: Vec<Attribute>,
    pub all_data_readers: Vec<Attribute>,
    pub replicators: Vec<Attribute>,
    pub require_authorization: bool,
}

/// A caller under the gateway's settings of one moment.
#[derive(Clone, Debug)]
pub struct Rights {
    pub caller: Caller,
    pub gateway: Arc<Gateway>,
    pub static_rights: Arc<StaticRights>,
}

#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("Access on {right} {resource} is denied to {}.", quoted(.caller))]
    Forbidden {
        caller: String,
        right: Right,
        resource: String,
    },
    #[error("{} may not replicate: that takes an attribute which the server's --replicator names.", quoted(.0))]
    NoReplicator(String),
    #[error("EventType \"{0}\" serves an existing topic, and source.publishing is off.")]
    ReadOnlySource(EventTypeName),
    #[error("{0} is blocked by the blacklist.")]
    Blocked(String),
    #[error("This is refused while the feature {0} is on.")]
    SwitchedOff(Feature),
}

impl Rights {
    pub fn name(&self) -> &str {
        match &self.caller {
            Caller::Anyone => "unauthenticated",
            Caller::Bearer(identity) => &identity.name,
            Caller::Server => "rioni",
        }
    }

    /// Whether the caller has this attribute. There is no override: it also guards owned events.
    pub fn has_attribute(&self, data_type: &str, value: &str) -> bool {
        let Caller::Bearer(identity) = &self.caller else {
            return true;
        };
        (data_type, value) == ("*", "*")
            || identity
                .attributes
                .iter()
                .any(|own| own.value == value && own.data_type == data_type)
    }

    pub fn may_see_events_of(&self, owner: Option<&Attribute>) -> bool {
        owner.is_none_or(|owner| self.has_attribute(&owner.data_type, &owner.value))
    }

    /// Whether the caller is on that list of the gateway.
    pub fn holds_on_gateway(&self, right: Right) -> bool {
        self.is_among(&self.static_rights.admins) || self.is_granted(&self.gateway.admins, right)
    }

    /// An operator may pass some of the rules on changing an event type.
    pub fn is_operator(&self) -> bool {
        self.holds_on_gateway(Right::Write)
    }

    pub fn on_gateway(&self, right: Right) -> Result<(), Denied> {
        self.require(self.holds_on_gateway(right), right, || {
            "gateway:settings".to_owned()
        })
    }

    pub fn on_event_type(&self, event_type: &EventType, right: Right) -> Result<(), Denied> {
        let allowed = match SystemType::named(&event_type.name) {
            Some(system_type) => self.holds_on_system_type(system_type, right),
            None => {
                let section = event_type.authorization.as_ref();
                section.is_none_or(|section| self.is_granted(section, right))
                    || self.overrides(right)
                    || right == Right::Read
                        && KpiType::named(&event_type.name).is_some()
                        && self.holds_on_gateway(Right::Admin)
            }
        };
        self.require(allowed, right, || format!("event-type:{}", event_type.name))
    }

    pub fn on_subscription(&self, subscription: &Subscription, right: Right) -> Result<(), Denied> {
        let granted = subscription
            .authorization
            .as_ref()
            .is_none_or(|section| match right {
                Right::View => self.is_among(&section.admins) || self.is_among(&section.readers),
                Right::Read => self.is_among(&section.readers),
                Right::Admin | Right::Write => self.is_among(&section.admins),
            });
        self.require(granted || self.overrides(right), right, || {
            format!("subscription:{}", subscription.id)
        })
    }

    /// A replicator reads every owner's events, and writes any metadata.
    pub fn to_replicate(&self) -> Result<(), Denied> {
        match self.is_among(&self.static_rights.replicators) {
            true => Ok(()),
            false => Err(Denied::NoReplicator(self.name().to_owned())),
        }
    }

    /// A source opens somebody else's topic to the event type's readers.
    pub fn to_set_source(&self) -> Result<(), Denied> {
        self.require(self.holds_on_gateway(Right::Admin), Right::Admin, || {
            "gateway:source".to_owned()
        })
    }

    /// Whoever created one of the bus's own event types would choose its schema.
    pub fn to_create(&self, name: &EventTypeName) -> Result<(), Denied> {
        let is_own = SystemType::named(name).is_some() || KpiType::named(name).is_some();
        self.require(
            !is_own || self.is_operator() && self.holds_on_gateway(Right::Admin),
            Right::Admin,
            || format!("event-type:{name}"),
        )
    }

    pub fn to_publish(&self, event_type: &EventType) -> Result<(), Denied> {
        self.on_event_type(event_type, Right::Write)?;
        match event_type
            .source
            .as_ref()
            .is_some_and(|source| !source.publishing)
        {
            true => Err(Denied::ReadOnlySource(event_type.name.clone())),
            false => Ok(()),
        }
    }

    /// What the features ask, before the event type is looked at.
    pub fn to_delete_any(&self) -> Result<(), Denied> {
        self.not_read_only()?;
        if !self.is_operator() {
            self.refuse_if_on(Feature::DisableEventTypeDeletion)?;
            if !self.holds_on_gateway(Right::Admin) {
                self.refuse_if_on(Feature::EventTypeDeletionOnlyAdmins)?;
            }
        }
        Ok(())
    }

    pub fn to_delete(&self, event_type: &EventType) -> Result<(), Denied> {
        self.to_delete_any()?;
        self.on_event_type(event_type, Right::Admin)?;
        match event_type.authorization {
            Some(_) => Ok(()),
            None => self.refuse_if_on(Feature::ForceEventTypeAuthz),
        }
    }

    pub fn not_blocked_from_publishing(&self, event_type: &EventTypeName) -> Result<(), Denied> {
        // Otherwise an entry could silence the audit log, and leave no trace there.
        if matches!(self.caller, Caller::Server) {
            return Ok(());
        }
        self.not_blocked(
            (BlacklistKind::ProducerApp, BlacklistKind::ProducerEventType),
            std::slice::from_ref(event_type),
        )
    }

    pub fn not_blocked_from_consuming(&self, event_types: &[EventTypeName]) -> Result<(), Denied> {
        self.not_blocked(
            (BlacklistKind::ConsumerApp, BlacklistKind::ConsumerEventType),
            event_types,
        )
    }

    /// Refuses while the feature is on.
    pub fn refuse_if_on(&self, feature: Feature) -> Result<(), Denied> {
        if self.gateway.has(feature) {
            Err(Denied::SwitchedOff(feature))
        } else {
            Ok(())
        }
    }

    pub fn not_read_only(&self) -> Result<(), Denied> {
        self.refuse_if_on(Feature::DisableDbWriteOperations)
    }

    /// Requires an `authorization` section if `--require-authorization` is set or `feature` is on.
    pub fn check_section<T>(&self, section: Option<&T>, feature: Feature) -> Result<(), Invalid> {
        let demanded = self.static_rights.require_authorization || self.gateway.has(feature);
        let excused = !demanded || matches!(self.caller, Caller::Server);
        let mut errors = FieldErrors::default();
        errors.require(
            section.is_some() || excused,
            "authorization",
            "is required on this server",
        );
        errors.finish()
    }

    fn not_blocked(
        &self,
        (by_caller, by_event_type): (BlacklistKind, BlacklistKind),
        event_types: &[EventTypeName],
    ) -> Result<(), Denied> {
        if let Some(name) = event_types
            .iter()
            .find(|name| self.gateway.blocks(by_event_type, name.as_str()))
        {
            return Err(Denied::Blocked(format!("The event type {name}")));
        }
        let aliases = (self.caller.identity().into_iter())
            .flat_map(|identity| &identity.attributes)
            .filter(|own| matches!(own.data_type.as_str(), "user" | "service"));
        match aliases
            .map(|own| own.value.as_str())
            .chain([self.name()])
            .find(|name| self.gateway.blocks(by_caller, name))
        {
            Some(name) => Err(Denied::Blocked(format!("The application {}", quoted(name)))),
            None => Ok(()),
        }
    }

    /// The `authorization` section of the bus's own event types is ignored.
    fn holds_on_system_type(&self, system_type: SystemType, right: Right) -> bool {
        match right {
            Right::View | Right::Read => self.holds_on_gateway(Right::Admin),
            // Whoever may not read the audit log must not erase it, or make it refuse entries.
            Right::Admin => self.is_operator() && self.holds_on_gateway(Right::Admin),
            Right::Write if system_type == SystemType::Redrive => self.is_operator(),
            Right::Write => !matches!(self.caller, Caller::Bearer(_)),
        }
    }

    /// Running the gateway gives no right to read or write events.
    fn overrides(&self, right: Right) -> bool {
        match right {
            Right::View => {
                self.holds_on_gateway(Right::Admin)
                    || self.is_among(&self.static_rights.all_data_readers)
            }
            Right::Read => self.is_among(&self.static_rights.all_data_readers),
            Right::Write => false,
            Right::Admin => self.is_operator(),
        }
    }

    fn is_granted(&self, section: &Authorization, right: Right) -> bool {
        match right {
            Right::View => [&section.admins, &section.readers, &section.writers]
                .into_iter()
                .any(|list| self.is_among(list)),
            Right::Read => self.is_among(&section.readers),
            Right::Write => self.is_among(&section.writers),
            Right::Admin => self.is_among(&section.admins),
        }
    }

    fn is_among(&self, list: &[Attribute]) -> bool {
        !matches!(self.caller, Caller::Bearer(_))
            || list
                .iter()
                .any(|listed| self.has_attribute(&listed.data_type, &listed.value))
    }

    fn require(
        &self,
        allowed: bool,
        right: Right,
        resource: impl FnOnce() -> String,
    ) -> Result<(), Denied> {
        if allowed {
            return Ok(());
        }
        Err(Denied::Forbidden {
            caller: self.name().to_owned(),
            right,
            resource: resource(),
        })
    }
}
