//! How the layers treat the requests for one path, whatever their method.

use axum::http::Method;

/// It has no `Default`, so that each route must state its own.
#[derive(Clone, Copy, Debug)]
pub struct RoutePolicy {
    /// For GET and HEAD.
    pub read: Access,
    pub delete: Access,
    /// For every other method.
    pub change: Access,
    pub reply: ReplySize,
    pub stream: IsStream,
    /// A long poll stops when its client hangs up. Any other request but a GET runs to its end.
    pub is_long_poll: bool,
    pub when_full: WhenFull,
    pub has_quota: bool,
    pub is_traced: bool,
}

/// Who may call, while authentication is on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Open,
    AnyToken,
    // While scopes are not enforced, any token will do for these too.
    ReadScope,
    WriteScope,
    EventTypeScope,
    ConfigScope,
}

/// How the memory for the reply to a GET is bounded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplySize {
    /// A large reply counts against the memory budget.
    Counted,
    /// It is counted, and may be so large that only a few are made at once.
    Listing,
    /// It is sent even when the budget is spent, so that an operator can see an overloaded node.
    Uncounted,
}

/// Whether a GET opens a stream, whose `EventSource` must be told to retry after a refusal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IsStream {
    No,
    Yes,
    /// For a route that also matches paths of the form `/a/b/events`.
    IfPathLooksSo,
}

/// What a node serves past its limit on connections.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WhenFull {
    Nothing,
    Posts,
    Everything,
}

impl RoutePolicy {
    /// An ordinary route with this access.
    pub const fn new(read: Access, change: Access, delete: Access) -> Self {
        Self {
            read,
            delete,
            change,
            reply: ReplySize::Counted,
            stream: IsStream::No,
            is_long_poll: false,
            when_full: WhenFull::Nothing,
            has_quota: true,
            is_traced: true,
        }
    }

    pub const fn reply(self, reply: ReplySize) -> Self {
        Self { reply, ..self }
    }

    pub const fn stream(self, stream: IsStream) -> Self {
        Self { stream, ..self }
    }

    pub fn access(self, method: &Method) -> Access {
        match *method {
            Method::GET | Method::HEAD => self.read,
            Method::DELETE => self.delete,
            _ => self.change,
        }
    }

    pub fn is_served_when_full(self, method: &Method) -> bool {
        match self.when_full {
            WhenFull::Nothing => false,
            WhenFull::Posts => method == Method::POST,
            WhenFull::Everything => true,
        }
    }

    pub fn opens_stream(self, method: &Method, path: &str) -> bool {
        match self.stream {
            _ if method != Method::GET => false,
            IsStream::No => false,
            IsStream::Yes => true,
            IsStream::IfPathLooksSo => path.ends_with("/events") && path.matches('/').count() == 3,
        }
    }
}
