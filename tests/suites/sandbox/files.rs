//! What a sandboxed task may read and write.

use super::*;

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_task_writes_only_in_its_directory_its_temporary_one_and_what_the_host_adds() {
    on_each_kernel(|| {
        let sandbox = Sandbox::with_tasks();
        sandbox.directory("home/cache");
        sandbox.write("home/notes", "mine");
        let host = sandbox.configure("sandbox.writable = ['~/cache', '~/absent']").serve();
        let mut peer = host.connect();
        let in_memory = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        let inside = ["mkdir -p a/b && echo x > a/b/c && mv a/b/c d && rm -r a d"];
        let anyway = [
            "cat ~/notes",
            "ls ~",
            "touch $TMPDIR/a ~/cache/a",
            "echo > /dev/null",
            "echo > /dev/stderr",
            "sleep 9 & kill $!",
            "setsid sleep 9 & until kill -TERM -$!; do sleep 0.01; done",
            "touch /dev/shm/hotplate-test-$$ && chmod 600 /dev/shm/hotplate-test-$$",
        ];
        let outside = [
            "touch ~/new",
            "echo >> ~/notes",
            "truncate -s0 ~/notes",
            "rm ~/notes",
            "mv ~/notes .",
            "ln ~/notes linked",
            "ln -sf ~/notes pointer && echo > pointer",
            "mkdir ~/absent",
            "chmod 777 ~/notes",
            "chmod 700 ~",
            "chown $(id -u) ~/notes",
            "ln -sf ~/notes pointer && chmod 777 pointer",
            "exec 3< ~/notes; echo > /dev/fd/3",
            "exec 3< ~; touch /proc/self/fd/3/new",
            "mv ../work ../moved",
            &python("os.fchmod(os.open(os.path.expanduser('~/notes'), os.O_RDONLY), 0o777)"),
            &python("os.truncate(os.path.expanduser('~/notes'), 0)"),
            &python("os.open(os.path.expanduser('~/notes'), os.O_RDONLY | os.O_TRUNC)"),
            &python("os.setxattr(os.path.expanduser('~/notes'), 'user.a', b'')"),
            &format!("echo > {:?}", in_memory.path()),
            &format!("cat {:?}", in_memory.path()),
            "setsid sh -c 'touch ../escaped'",
        ];
        let all = [&inside[..], &anyway, &outside].concat();
        assert_eq!(that_work(&mut peer, "workspace-write", &all), [&inside[..], &anyway].concat());
        assert_eq!(that_work(&mut peer, "read-only", &all), anyway);
        assert_eq!(fs::read_to_string(sandbox.path("home/notes")).unwrap(), "mine");
        let left = peer.run_task("mktemp -p /dev/shm", confined("read-only")).unwrap();
        assert!(!Path::new(left.trim()).exists(), "{left}");
        let temporary = peer.run_task("printf %s $TMPDIR", confined("read-only")).unwrap();
        assert!(temporary.contains("hotplate-sandbox-") && !Path::new(&temporary).exists(), "{temporary}");
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn files_behave_as_they_do_outside() {
    const SCRIPT: &str = r#"
        umask 027; mkdir -p a/b/ c; echo one > a/file; (umask 0; : > a/open); echo two >> a/file
        ln a/file c/hard; ln -s ../a/file c/soft; echo three >> c/soft; ln -s absent c/dangling; echo made > c/dangling
        mv a/b c/; mv c/hard a/; chmod 751 a/hard; chown "$(id -u)" a/hard; truncate -s 5 c/absent
        mkfifo pipe; echo piped > pipe & cat pipe; wait
        timeout 0.2 sh -c 'echo > pipe' || echo gave up
        { echo redirected > /dev/stdout; } > log; (set -C; echo > log) 2> /dev/null || echo exists
        cp /bin/echo tool; ./tool runs
        mkdir "$TMPDIR/t"; echo moved > "$TMPDIR/t/f"; mv "$TMPDIR/t" .
        rmdir a 2> /dev/null || echo full; rm absent 2> /dev/null || echo absent; mkdir . 2> /dev/null || echo there
        sh -c 'kill -STOP $$; echo continued' & until grep -q '^State:.[Tt]' /proc/$!/status; do sleep 0.01; done
        while kill -CONT $! 2> /dev/null; do sleep 0.01; done; wait
        seq 200 | xargs -P 8 -I N sh -c 'echo N > c/N && mv c/N a/N && rm a/N'
        find . -mindepth 1 -printf '%p %y %m %n\n' | grep -v ' d ' | sort; stat -c %a a c/b; cat a/hard c/absent log t/f
    "#;
    let descriptors = python(
        "import tempfile; tempfile.TemporaryFile(dir='.').write(b'a'); os.close(0)\n\
         print(os.open('low', os.O_WRONLY | os.O_CREAT), os.get_inheritable(0), ctypes.CDLL(None).creat(b'kept', 0o600), os.get_inheritable(3))",
    );
    on_each_kernel(|| {
        let sandbox = Sandbox::with_tasks();
        let host = sandbox.serve();
        let [outside, inside] = ["off", "workspace-write"].map(|mode| {
            let there =
                json!({ "runner": "shell", "sandbox": mode, "workingDirectory": sandbox.directory(mode) });
            let script = format!(
                "set -e; TMPDIR=${{TMPDIR:-{}}}\n{SCRIPT}\n{descriptors}",
                sandbox.directory("temporary")
            );
            output_of(&mut host.connect(), &script, there)
        });
        assert_contains(&outside, "0 False 3 True");
        assert_eq!(inside, outside);
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_change_does_not_reach_a_files_other_name_outside_and_only_the_tasks_own_terminals_open() {
    on_each_kernel(|| {
        let sandbox = Sandbox::with_tasks();
        sandbox.sh("for name in a b c; do echo cached > ~/$name; chmod 644 ~/$name; ln ~/$name .; done");
        let host = sandbox.serve();
        let (mut peer, script) = (
            host.connect(),
            "echo more >> a; chmod 600 b; exec 3< c; rm c; ! (echo > /dev/fd/3) 2>&- && cat a && stat -c %a b",
        );
        assert_eq!(output_of(&mut peer, script, confined("workspace-write")), "cached\nmore\n600\n");
        assert_eq!(sandbox.sh("cat ~/a ~/c; stat -c %a ~/b"), "cached\ncached\n644\n");

        let users = rustix::pty::openpt(
            rustix::pty::OpenptFlags::RDWR
                | rustix::pty::OpenptFlags::NOCTTY
                | rustix::pty::OpenptFlags::CLOEXEC,
        )
        .unwrap();
        rustix::pty::unlockpt(&users).unwrap();
        let name = rustix::pty::ptsname(&users, Vec::new()).unwrap().into_string().unwrap();
        let own = python(
            "import pty; assert pty.spawn(['sh', '-c', 'echo a > /dev/tty && echo b > /dev/stderr && echo c > $(tty)']) == 0",
        );
        let all = [&*own, &format!("true < {name}"), &format!("true > {name}")];
        assert_eq!(that_work(&mut peer, "read-only", &all), all[..1]);
        assert_eq!(that_work(&mut peer, "off", &all), all);
    });
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_refusal_names_the_path_and_the_setting() {
    let sandbox = Sandbox::with_tasks();
    sandbox.write("home/.ssh/id", "a dummy value");
    let host = sandbox.configure("sandbox.writable = ['~/absent']").serve();
    let mut peer = host.connect();
    let id = peer.start_task("touch ~/new ~/new; cat ~/.ssh/id", confined("workspace-write"));
    let said = notices(&mut peer, &id).replace(&sandbox.directory("home"), "~");
    assert_contains(&said, "leaves out ~/absent, which sandbox.writable names: No such file");
    assert_contains(&said, "a change to ~/new. To allow it, add that or its directory to sandbox.writable");
    assert_contains(&said, "keeps ~/.ssh secret. To allow reading there, add it to sandbox.readable");
    assert_eq!(said.lines().count(), 3, "{said}");
}

#[test]
#[ignore = "needs Landlock; run by `tests/run sandbox`"]
fn a_task_reads_no_secret_but_those_that_are_given_back() {
    on_each_kernel(|| {
        let sandbox = Sandbox::with_tasks();
        let open = ["notes", ".cargo/config.toml", ".ssh/known_hosts", ".npmrc", "dotfiles/vimrc"];
        let secret = [
            ".ssh/id",
            ".config/gh/hosts.yml",
            ".cargo/credentials.toml",
            ".codex/auth.json",
            "moved/key",
            "dotfiles/aws",
            "keys/model",
            "keys/later",
            "contracts/a",
        ];
        open.iter().chain(&secret).for_each(|name| sandbox.write(&format!("home/{name}"), "a dummy value"));
        sandbox.sh("mkdir ~/.aws; ln -s ~/dotfiles/aws ~/.aws/credentials");
        let settings = "sandbox = { unreadable = ['~/contracts'], readable = ['~/.ssh/known_hosts', '~/.npmrc', '~/.config/hotplate'] }
        plugins.tasks.defaults.apiKey = { file = '~/keys/model' }";
        let host = sandbox
            .configure(settings)
            .serve_with(sandbox.command(&["serve"]).env("GNUPGHOME", sandbox.path("home/moved")));
        let mut peer = host.connect();
        sandbox.configure(&format!("{settings}\nplugins.process.env.LATER = {{ file = '~/keys/later' }}"));
        wait_until("the edit is applied", || peer.run_task("test -n \"$LATER\"", confined("off")).is_ok());

        let reads = Vec::from_iter(open.iter().chain(&secret).map(|name| format!("cat ~/{name}")));
        let mut all = Vec::from_iter(reads.iter().map(String::as_str));
        all.extend([
            "cat ~/.aws/credentials",
            "cat <> ~/.ssh/id",
            "ln -sf ~/.ssh/id link; cat link",
            "ln ~/.ssh/id hard",
            "cat ~/.config/hotplate/config.toml",
        ]);
        assert_eq!(that_work(&mut peer, "workspace-write", &all), all[..open.len()]);
        assert_eq!(that_work(&mut peer, "off", &all), all);

        let mut run_in = |mode, directory| {
            peer.run_task(
                "true",
                json!({ "runner": "shell", "sandbox": mode, "workingDirectory": sandbox.path(directory) }),
            )
        };
        assert_contains(
            run_in("workspace-write", "home/dotfiles").unwrap_err(),
            "dotfiles/aws; move that, or add it to sandbox.readable",
        );
        assert_contains(run_in("read-only", "home/contracts").unwrap_err(), "sandbox.readable");
        run_in("read-only", "home/dotfiles").unwrap();
    });
}
