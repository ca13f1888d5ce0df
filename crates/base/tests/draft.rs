//! What drafts leave in their folder. This is one test, since two of its steps act on the process.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;

use anabranch_base::draft::{self, Draft, Hidden, Reach};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[test]
fn a_draft_leaves_a_whole_file_or_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (path, count) = (folder.path().join("x"), || {
        folder.path().read_dir().unwrap().count()
    });
    let start = |reach, text: &str| {
        let mut draft = Draft::of(&path, reach).unwrap().unwrap();
        draft.write_all(text.as_bytes()).unwrap();
        assert_eq!(fs::read_to_string(draft.path()).unwrap(), text);
        draft
    };
    Hidden::keep_list();

    for (reach, names) in [(Reach::Machine, 0), (Reach::FileSystem, 1)] {
        let abandoned = start(reach, "part");
        assert_eq!(count(), names);
        drop(abandoned);
        assert_eq!(count(), 0);
        for text in ["new", "replaced"] {
            start(reach, text).commit().unwrap();
            assert_eq!((count(), &*fs::read_to_string(&path).unwrap()), (1, text));
        }
        fs::remove_file(&path).unwrap();
    }

    draft::write_entry(&path, |out| out.write_all(b"old")).unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let named = start(Reach::FileSystem, "part");
    let hidden = Hidden::folder(folder.path(), 0o700).unwrap();
    fs::write(hidden.path().join("inside"), "part").unwrap();
    assert_eq!(count(), 3);
    Hidden::remove_all(|| ());
    assert_eq!(count(), 1);
    assert!(named.commit().is_err());

    let usual = getrlimit(Resource::Fsize);
    let current = Some(100_000);
    setrlimit(Resource::Fsize, Rlimit { current, ..usual }).unwrap();
    let write = |bytes| draft::write(&path, |out| (0..bytes).try_for_each(|_| write!(out, "x")));
    let (refused, kept) = (write(100_001), fs::read(&path).unwrap());
    let fitting = write(100_000);
    setrlimit(Resource::Fsize, usual).unwrap();
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::FileTooLarge);
    assert_eq!(
        (&kept[..], fitting.ok(), count()),
        (&b"old"[..], Some(()), 1)
    );
}
