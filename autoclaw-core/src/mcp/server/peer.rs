//! Finds out which user of this machine is at the other end of a connection on loopback.

use std::net::{IpAddr, SocketAddr};

/// Whether this system can tell.
pub(super) const CAN_TELL: bool = cfg!(target_os = "linux");

/// Whether the socket at `peer` that is connected to `own` belongs to this user or to root. This
/// blocks.
pub(super) fn is_this_user(peer: SocketAddr, own: SocketAddr) -> bool {
    // The kernel's table changes while it is read, and a row can be missed.
    let owner = (0..3).find_map(|_| owner_of(peer, own));
    #[cfg(unix)]
    return owner.is_some_and(|user| user == 0 || user == rustix::process::geteuid().as_raw());
    #[cfg(not(unix))]
    owner.is_some()
}

fn owner_of(peer: SocketAddr, own: SocketAddr) -> Option<u32> {
    let is = |column: &str, wanted: SocketAddr| {
        address(column) == Some((wanted.ip().to_canonical(), wanted.port()))
    };
    let owner_in_row = |row: &str| {
        let columns: Vec<_> = row.split_whitespace().collect();
        let [_, local, remote, _, _, _, _, user, _, inode, ..] = columns[..] else { return None };
        // A socket that has been closed has no inode, and is listed as root's.
        (inode != "0" && is(local, peer) && is(remote, own)).then(|| user.parse().ok())?
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter();
    tables
        .filter_map(|table| std::fs::read_to_string(table).ok())
        .find_map(|table| table.lines().find_map(owner_in_row))
}

/// An address as the kernel lists it: words of 32 bits in the machine's byte order, and a port.
fn address(column: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = column.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}
