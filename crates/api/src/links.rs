//! Links between the pages of a listing.

use serde::Serialize;
use utoipa::ToSchema;

/// The neighbouring pages, where there are any.
#[derive(Default, Serialize, ToSchema)]
pub struct Links {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub prev: Option<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub next: Option<Link>,
}

#[derive(Serialize, ToSchema)]
pub struct Link {
    /// Relative to the server's root.
    pub href: String,
}
