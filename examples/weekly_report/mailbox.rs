//! Just enough of an SMTP server to try the report on: it checks the password, and prints each mail.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
};

use autoclaw_core::message::printable;
use base64::{Engine, engine::general_purpose::STANDARD};

pub(crate) fn serve(port: u16, password: &str) -> io::Result<()> {
    let listener = TcpListener::bind(("127.0.0.1", port))?;
    println!("listening on {}", listener.local_addr()?);
    for client in listener.incoming() {
        if let Err(error) = converse(&client?, password) {
            eprintln!("{error}");
        }
    }
    Ok(())
}

fn converse(mut client: &TcpStream, password: &str) -> io::Result<()> {
    let mut lines = BufReader::new(client).lines();
    let mut is_known = false;
    client.write_all(b"220 mailbox\r\n")?;
    while let Some(line) = lines.next().transpose()? {
        let reply = match line.get(..4).unwrap_or_default() {
            "EHLO" => "250-mailbox\r\n250 AUTH PLAIN",
            "AUTH" => {
                is_known = line
                    .ends_with(&format!(" {}", STANDARD.encode(format!("\0reports\0{password}"))));
                if is_known { "235 welcome" } else { "535 wrong password" }
            }
            "QUIT" => return client.write_all(b"221 bye\r\n"),
            _ if !is_known => "530 log in first",
            "DATA" => {
                client.write_all(b"354 go ahead\r\n")?;
                while let Some(line) = lines.next().transpose()?.filter(|line| line != ".") {
                    println!("{}", printable(&line));
                }
                "250 taken"
            }
            _ => "250 fine",
        };
        write!(client, "{reply}\r\n")?;
    }
    Ok(())
}
