"""qctl import reads crontabs as cron does."""
import os
import pwd
import re

import pytest
from qctl_support import has, listing, refusal, states

ME = pwd.getpwuid(os.geteuid())


@pytest.fixture
def load(qctl, scratch):
    def write_and_import(text, *options, name="tab", **more):
        path = scratch / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        whose = [] if "--system" in options else ["--user", ME.pw_name]
        return qctl("import", path, *whose, *options, **more)

    return write_and_import


@pytest.fixture
def jobs(qstat):
    """The jobs by their command, each with the trigger's fields beneath its own."""
    def by_command():
        triggers = listing(qstat, "triggers")
        return {job["command"][2]: {**triggers[key], **job}
                for key, job in listing(qstat, "jobs", "--show-env").items()}

    return by_command


def test_jobs_behave_as_under_cron(load, jobs):
    load("""0 1 * * * first
SHELL=/bin/bash
 MAILTO = "ops@example.invalid"
CRON_TZ=Asia/Tokyo
HOME=/tmp
LOGNAME=other
PAD=' $x '
\t30   4\t1,15 * FRI   second   # for the shell
MAILTO=""
PAD=
@Daily third
@reboot fourth
""")
    found = jobs()
    has(found["first"], command=["/bin/sh", "-c", "first"], user=ME.pw_name, mail_to=ME.pw_name,
        directory=ME.pw_dir if os.path.exists(ME.pw_dir) else "/", path="/usr/bin:/bin", zone="UTC",
        allow_overlap=True, misfire="do_nothing", misfire_threshold_ms=60000,
        env={"SHELL": "/bin/sh", "LOGNAME": ME.pw_name})
    second = found["second   # for the shell"]
    has(second, cron="30 4 1,15 * FRI", zone="Asia/Tokyo", directory="/tmp",
        mail_to="ops@example.invalid")
    has(second["env"], PAD=" $x ", LOGNAME=ME.pw_name)
    assert second["command"][0] == "/bin/bash"
    has(found["third"], mail_to=None)
    assert found["third"]["next_fire_ms"] % 86400000 == 15 * 3600000  # midnight in Tokyo
    has(found["third"]["env"], PAD="")
    has(found["fourth"], kind="boot")


def test_backslashes_as_in_debian_cron(load, jobs):
    done = load("\n".join("@daily " + line for line in (r"a \\n \\\\ \x", r"b \\%c\\d", r"c \\\%")))
    assert {command: job["input"] for command, job in jobs().items()} == {
        r"a \n \\ \x": None, "b \\": "c\\\\d\n", r"c \%": None}
    assert "cronie" in done.stderr


def test_b32_percent_signs(load, jobs):
    done = load("@daily date +\\%F\n@daily cat%a%b\n@daily echo '50% \\% off'\n@daily tr -d '\\n'")
    assert {command: job["input"] for command, job in jobs().items()} == {
        "date +%F": None, "cat": "a\nb\n", "echo '50": " % off'\n", "tr -d '\\n'": None}
    assert done.stderr.count("is cut") == 1 and "line 3: the command is cut" in done.stderr


def test_b33_b34_line_ends_and_marks_make_no_difference(load, jobs):
    clean = "A=1\n# qshm: name=one\n0 1 * * * echo one\n\n0 2 * * * echo two\n"
    load(clean)
    assert sorted(jobs()) == ["echo one", "echo two"]
    for saved in (clean.replace("\n", "\r\n"), clean.replace("\n", "\r"), clean[:-1],
                  "\ufeff" + clean, clean.replace("\n", " \t\n"), clean.replace(" *", "\t*")):
        assert load(saved).stdout == "jobs: 2 unchanged; triggers: 2 unchanged\n"


def test_the_user_column_and_what_the_host_lacks(load, jobs, scratch):
    text = "0 1 * * * root true\n0 2 * * *\tno-such-user\t/no/such/tool x\n"
    done = load(text, "--system")
    assert {command: job["user"] for command, job in jobs().items()} == {
        "true": "root", "/no/such/tool x": "no-such-user"}
    assert 'line 2: there is no user "no-such-user"' in done.stderr
    assert 'line 2: the command "/no/such/tool" is missing' in done.stderr
    assert "use --system" in load(text, "--dry-run").stderr
    if not any(os.path.exists(f"{folder}/sendmail") for folder in ("/usr/sbin", "/usr/lib")):
        assert "no sendmail" in load(text, "--system", env={"PATH": str(scratch)}).stderr


def test_whose_crontab_it_is(qctl, jobs):
    done = qctl("import", "-", input="@daily true", status=None)
    if os.geteuid() == 0:
        refusal(done, "--user", "--system")
    else:
        has(jobs()["true"], user=ME.pw_name)


@pytest.mark.parametrize("line, options, words", [
    ("5-55/10 * * * *", ["--system"], ["no command"]),
    ("0 1 * * * /bin/true x", ["--system"], ["/bin/true", "--user"]),
    ("0 24 * * * true", [], ["24"]),
    ("0 1 * *", [], ["too few"]),
    ("30~10 * * * * true", [], ["30~10", "lower"]),
    ("0~60 * * * * true", [], ["0~60", "0 to 59"]),
    ("0~59/10 * * * * true", [], ["0~59/10"]),
    ("*/0 * * * * true", [], ["step of 0"]),
    ("0 0 12 * * ? true", [], ["sixth"]),
    ("0\u00a01 * * * true", [], ["no-break"]),
    ("@dayly true", [], ["@dayly"]),
    ("export A=1", [], ["export A=1"]),
    ("# qshm: nam=x", [], ["name=NAME"]),
    ("0 1 * * * a\0b", [], ["NUL"]),
    pytest.param("@daily " + "x" * 70000, [], ["limit"], id="long"),
])
def test_a_bad_line_is_named_and_nothing_is_imported(load, store, line, options, words):
    refusal(load(f"@daily root true\n\n{line}\n", *options, status=1), "line 3", *words)
    assert not store.exists()


@pytest.mark.parametrize("written, minutes", [
    ("*/90 * * * *", {0}), ("5-50/1440,7 * * * *", {5, 7}), ("*/120 */48 */40 */13 */9", {0})])
def test_a_step_past_its_field_leaves_the_first_value(load, jobs, qctl, written, minutes):
    warnings = load(f'MAILTO=""\n{written} true\n').stderr
    assert warnings.count("line 2") == 1 and written in warnings and "interval" in warnings
    job = jobs()["true"]
    fires = re.findall(r"\d{4}-(\d\d-\d\d)[ T](\d\d):(\d\d)", qctl("next", job["cron"]).stdout)
    assert {int(minute) for _, _, minute in fires} == minutes
    if "*/48" in written:
        assert {fire[:2] for fire in fires} == {("01-01", "00")}


def test_a_line_that_can_never_fire_is_refused_and_costs_no_job(load, jobs):
    load("0 1 * * * first\n0 0 30 4 * second\n")
    before = jobs()
    message = load("0 2 * * * first\n0 0 31 4 * second\n", status=1).stderr
    assert "line 2" in message and '"0 0 31 4 *" can never fire' in message and "#" in message
    assert jobs() == before


def test_a_tilde_picks_a_value_in_its_range_and_keeps_it(load, jobs):
    lines = [f"~ 6~8,20 ~2 Nov~ mon~TUE true {i}\n" for i in range(200)]
    load("".join(lines))
    picks = [set(field) for field in zip(*(job["cron"].split() for job in jobs().values()))]
    assert len(picks[0]) > 40 and picks[0] <= set(map(str, range(60)))
    assert picks[1:] == [{"6,20", "7,20", "8,20"}, {"1", "2"}, {"11", "12"}, {"1", "2"}]
    assert load("".join(reversed(lines))).stdout == "jobs: 200 unchanged; triggers: 200 unchanged\n"


def test_what_else_cronie_reads(load, jobs):
    done = load("-*/15 * * * * root quiet\nRANDOM_DELAY=45\nMAILTO=$USER@x,${NONE}$,${USER\n"
                "@daily root late\n", "--system")
    has(jobs()["quiet"], cron="*/15 * * * *")
    has(jobs()["late"], mail_to="root@x,${NONE}$,${USER")
    assert "line 4: RANDOM_DELAY" in done.stderr


def test_a_long_list_of_addresses_is_expanded_whole_or_refused(load, jobs):
    team = ",".join(f"operator{i}@example.invalid" for i in range(40))
    load(f"TEAM={team}\nMAILTO=$TEAM,$USER\n@daily true\n")
    has(jobs()["true"], mail_to=f"{team},{ME.pw_name}")
    for name in ("MAILTO", "MAILFROM"):
        refusal(load(f"A={'a' * 60000}\n{name}={'$A' * 30000}\n@daily true\n", status=1),
                "line 3", name, "longer than")


def test_a_tilde_by_itself_picks_a_day_that_every_month_has(load, jobs):
    load("".join(f"0 0 ~ 2 * true {i}\n" for i in range(600)) + "0 0 31~ * * last\n")
    found = jobs()
    has(found.pop("last"), cron="0 0 31 * *")
    assert len(found) == 600
    assert {int(job["cron"].split()[2]) for job in found.values()} == set(range(1, 29))


@pytest.mark.parametrize("line", ["#-0 1 * * * x", "# -*/5 * * * * x", "#-@daily x"])
def test_a_name_stays_with_a_line_of_cronies_that_is_commented_out(load, qstat, line):
    load(f"# qshm: name=old\n{line}\n0 2 * * * a\n# qshm: name=b\n# -*- why -*-\n@daily b\n")
    assert sorted(key[:6] for key in states(qstat)) == ["b", "tab/a-"]


def test_a_file_too_large_for_a_new_store_points_to_init(load, store):
    refusal(load("".join(f"@daily true {i}\n" for i in range(5000)), status=1), "qctl init")
    assert not store.exists()


def test_an_edit_changes_jobs_in_place_and_drops_only_its_own(load, qctl, qstat, jobs):
    qctl("add", "mine", "--every", "1h", "--", "sh", "-c", "by hand")
    load("0 1 * * * cd /srv && nice ./backup.sh db --password x >/dev/null\n0 2 * * * gone\n")
    load("0 2 * * * gone\n", name="other/tab")
    key = next(key for key in states(qstat) if "backup" in key)
    assert key[:-6] == "tab/backup-db-" and len(states(qstat)) == 4
    qctl("pause", key)
    edited = "@hourly new\n30 1 * * * cd /srv && nice ./backup.sh db --password x >/dev/null\n"
    before = states(qstat)
    preview = load(edited, "--dry-run").stdout
    assert states(qstat) == before
    shown = load(edited).stdout
    assert preview == shown[:-1] + " (dry run)\n"
    assert f"~ trigger {key}\n    cron: 0 1 * * * -> 30 1 * * *\n" in shown
    assert "+ job tab/new-" in shown and "- job tab/gone-" in shown
    assert states(qstat)[key] == "paused"
    assert {"by hand", "gone", "new"} < set(jobs())
    load("# nothing is left\n")
    assert sorted(jobs()) == ["by hand", "gone"]


def test_lines_that_share_a_command_keep_their_names(load, qstat):
    def names(*hours):
        load("".join(f"0 {hour} * * * work\n" for hour in hours))
        return {key: trigger["cron"] for key, trigger in listing(qstat, "triggers").items()}

    one, three = names(1), names(2, 1, 3)
    assert len(three) == 3 and one.items() < three.items()
    assert names(3, 2, 1) == three
    edited = names(1, 2, 4)
    assert edited.keys() == three.keys() and len(edited.items() & three.items()) == 2
    assert names(4).items() < edited.items()
    assert len(names(3, 3)) == 2


def test_a_name_belongs_to_one_line_of_one_file(load, qstat):
    load("# qshm: name=old\n#0 1 * * * retired\n0 2 * * * a\n#QSHM : Name = g/b\n# why\n@daily b")
    assert sorted(key[:6] for key in states(qstat)) == ["g/b", "tab/a-"]
    refusal(load("# qshm: name=g/b\n@daily b", name="second", status=1), "line 2", "g/b", "/tab")
    refusal(load("# qshm: name=x\n@daily a\n# qshm: name=x\n@daily b", status=1), "line 4", "x")


def test_a_file_is_the_same_by_any_path_and_a_link_by_any_target(load, qctl, qstat, scratch):
    def by_name(name):
        return qctl("import", name, "--user", ME.pw_name, cwd=scratch).stdout

    (scratch / "link").symlink_to("tab")
    (scratch / "tab").write_text("@daily true")
    by_name("link")
    for name in ("tab", "./store/../link"):
        assert by_name(name) == "jobs: 1 unchanged; triggers: 1 unchanged\n"
    (scratch / "release").write_text("@hourly true")
    (scratch / "link").unlink()
    (scratch / "link").symlink_to("release")
    by_name("link")
    assert [trigger["cron"] for trigger in qstat.json("triggers")] == ["@hourly"]


def test_pipes_of_two_users_do_not_prune_each_other(qctl, qstat):
    for user in ("root", "nobody", "root"):
        qctl("import", "-", "--user", user, input="@daily true")
    assert sorted(job["user"] for job in qstat.json("jobs")) == ["nobody", "root"]


def test_an_imported_job_runs_with_its_input_and_bytes(load, qctl, spawn, scratch):
    load(b"MAILTO=\nHOME=%s\nV=caf\xe9\n# qshm: name=job\n0 0 1 1 * pwd; echo $V \\%%; cat%%a%%b"
         % bytes(scratch))
    spawn("qpool", "--workers", "1")
    assert qctl("run", "job", "--wait").stdout == f"{scratch}\ncaf\udce9 %\na\nb\n"
