//! Units, the speed estimate, and the backlog and window laws of unstall.
//!
//! Everything here is pure: time goes in as an argument, and decisions come out.
//!
//! - The **backlog** is data accepted but not yet written. [`BacklogLaw`] bounds it in time.
//! - The **window** is data in the device's queue. [`WindowLaw`] keeps it as small as is cheap.
//! - Both follow the [`Speed`] at which the device retires writes.
//! - On NFS, [`RoundLaw`] takes the place of both.

mod backlog;
#[doc(hidden)]
pub mod diskstats;
#[doc(hidden)]
pub mod file_system;
mod round;
mod speed;
mod units;
mod window;

pub use backlog::{BacklogLaw, Pattern};
pub use round::{Round, RoundLaw};
pub use speed::Speed;
pub use units::{Bytes, ParseError, Rate, Share, parse_duration};
pub use window::{WindowGoal, WindowLaw};
