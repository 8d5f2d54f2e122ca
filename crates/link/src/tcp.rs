//! TCP with a chosen congestion control. Only the sender's counts, so each end sets its own.

use std::{io, str::FromStr};

use socket2::{Domain, SockRef, Socket, Type};

/// The name of one of the kernel's algorithms, which this process may use.
#[derive(Clone, Debug)]
pub struct Congestion(String);

impl Congestion {
    #[cfg(target_os = "linux")]
    pub fn apply<'a>(&self, socket: impl Into<SockRef<'a>>) -> io::Result<()> {
        socket.into().set_tcp_congestion(self.0.as_bytes())
    }

    #[cfg(not(target_os = "linux"))]
    pub fn apply<'a>(&self, _: impl Into<SockRef<'a>>) -> io::Result<()> {
        Err(io::Error::other(format!(
            "only Linux can choose {}",
            self.0
        )))
    }
}

impl FromStr for Congestion {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let wanted = Self(name.to_owned());
        let tried = Socket::new(Domain::IPV4, Type::STREAM, None).and_then(|it| wanted.apply(&it));
        tried.map(|()| wanted).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                "the kernel has no such algorithm; see net.ipv4.tcp_available_congestion_control, and load its module, as with `modprobe tcp_bbr`".to_owned()
            }
            io::ErrorKind::PermissionDenied => {
                "it is not in the kernel's net.ipv4.tcp_allowed_congestion_control".to_owned()
            }
            _ => error.to_string(),
        })
    }
}
