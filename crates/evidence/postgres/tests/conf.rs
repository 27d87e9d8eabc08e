//! Configurations of several files.

#![allow(clippy::unwrap_used)]

use std::fs;

use unstall_postgres::conf::Conf;

fn read(files: &[(&str, &[u8])]) -> Result<Conf, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    Conf::read(folder.path()).map_err(|error| error.to_string())
}

#[test]
fn the_last_value_wins_in_the_servers_order() {
    let main = b"shared_buffers = 1MB\ndata_directory = 'data'\ninclude_dir 'conf.d'\n\
        min_wal_size = 5MB\ninclude_if_exists = 'no.conf'\ninclude 'gone.conf'\nmax_wal_size = 6MB\n\
        primary_conninfo = 'password=hunter2'";
    let conf = read(&[
        ("postgresql.conf", main),
        ("conf.d/b.conf", b"include '../more'\nmin_wal_size = 4MB"),
        ("conf.d/a.conf", b"shared_buffers = 2MB"),
        ("conf.d/c.conf.old", b"shared_buffers = 9MB"),
        ("more", b"shared_buffers = 3MB"),
        ("data/postgresql.auto.conf", b"max_wal_size = '7MB'"),
        ("data/PG_VERSION", b"9.6\n"),
    ])
    .unwrap();
    let all: Vec<_> = conf.info.settings.iter().map(|(name, it)| format!("{name}={it}")).collect();
    assert_eq!(all, ["max_wal_size=7MB", "min_wal_size=5MB", "shared_buffers=3MB"]);
    assert_eq!(conf.info.version, Some(90_600));
    assert!(matches!(&conf.notes[..], [note] if note.contains("gone.conf")), "{:?}", conf.notes);
}

#[test]
fn it_is_read_in_the_encodings_that_the_server_reads() {
    let clean = read(&[("postgresql.conf", b"fsync = off\nshared_buffers = 1GB\n")]).unwrap();
    let latin = read(&[("postgresql.conf", b"fsync = off\r\n# \xe9\r\nshared_buffers = 1GB")]);
    assert_eq!(latin.unwrap().info, clean.info);
    let marked = "\u{feff}fsync = off\n";
    for bytes in
        [marked.into(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()]
    {
        let error = read(&[("postgresql.conf", &bytes)]).unwrap_err();
        assert!(error.contains("line 1: PostgreSQL cannot read a byte order mark"), "{error}");
    }
}

#[test]
fn a_fault_is_named_and_no_value_is_quoted() {
    for (text, said) in [
        (&b"\nprimary_conninfo = 'password=hunter2"[..], "line 2: a quote is not closed"),
        (b"shared_buffers = hunter2", "line 1: shared_buffers must be a size"),
        (b"include 'postgresql.conf'", "in a circle"),
        (b"# nothing", "holds no settings"),
        (&vec![b'#'; 5 << 20], "at most 4"),
    ] {
        let error = read(&[("postgresql.conf", text)]).unwrap_err();
        assert!(error.contains(said) && !error.contains("hunter2"), "{error}");
    }
}
