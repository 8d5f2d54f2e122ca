//! Paging through listings.

use rioni_api::{Link, Links};
use rioni_model::lenient::integer;
use serde::Deserialize;
use utoipa::IntoParams;

use super::problem::Problem;

const DEFAULT_LIMIT: i32 = 20;
const MAX_LIMIT: i64 = 1000;

#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many items to skip. Default 0.
    #[serde(default, deserialize_with = "integer")]
    #[param(minimum = 0)]
    offset: Option<i32>,
    /// The most items in a page. Default 20.
    #[serde(default, deserialize_with = "integer")]
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<i32>,
}

#[derive(Clone, Copy)]
pub struct Page {
    pub offset: i64,
    pub limit: i64,
}

impl Paging {
    pub fn page(self) -> Result<Page, Problem> {
        let offset: i64 = self.offset.unwrap_or(0).into();
        let limit: i64 = self.limit.unwrap_or(DEFAULT_LIMIT).into();
        let rule = match (offset, limit) {
            (..0, _) => "offset must not be negative".to_owned(),
            (_, 1..=MAX_LIMIT) => return Ok(Page { offset, limit }),
            _ => format!("limit must be between 1 and {MAX_LIMIT}"),
        };
        Err(Problem::bad_request(format!("The parameter {rule}.")))
    }
}

impl Page {
    /// `base` ends in `?` or `&`.
    pub fn links(self, base: &str, has_next: bool) -> Links {
        let link = |offset: i64| Link {
            href: format!("{base}offset={offset}&limit={}", self.limit),
        };
        Links {
            prev: (self.offset > 0).then(|| link((self.offset - self.limit).max(0))),
            next: has_next.then(|| link(self.offset + self.limit)),
        }
    }
}
