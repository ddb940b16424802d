//! From host expressions and host files to hosts.

mod ansible;
mod budget;
mod clustershell;
mod entries;
mod expression;
mod groups;
mod includes;
mod item;
mod list;
mod listed;
mod pattern;
mod resolver;
mod set;
mod syntax;
mod table;

pub use self::expression::expand;
pub use self::item::check_user;
pub use self::listed::Listed;
pub use self::resolver::Resolver;
pub use self::set::HostSet;
