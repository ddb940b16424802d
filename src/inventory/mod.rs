//! Turns host expressions and host files into lists of hosts.

mod ansible;
mod bmc_url;
mod expression;
mod file_format;
mod groups;
mod host_set;
mod host_term;
mod hosts_yaml;
mod includes;
mod limits;
mod listed_host;
mod plain_list;
mod programs;
mod ranges;
mod resolver;
mod switches;
mod table_check;

pub use self::bmc_url::{BmcAddress, check_bmc_url};
pub use self::expression::expand;
pub use self::host_set::HostSet;
pub use self::host_term::check_user;
pub use self::listed_host::ListedHost;
pub use self::programs::{slurm_job, slurm_partition};
pub use self::resolver::Resolver;
pub use self::switches::read_switches;
