use super::*;

const WORKFLOW: &str = ".github/workflows/kubematrix.yml";

/// A git repository with a chart that 1.22 refuses, and nothing of kubematrix.
fn repository_with_chart() -> Project {
    let project = Project::new("1.22", "");
    shell(&project, "rm matrix.toml; git init --quiet").exits(0);
    project.file("my chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    let ingress = "apiVersion: networking.k8s.io/v1beta1\nkind: Ingress\nmetadata: {name: a}\n\
                   spec: {backend: {serviceName: a, servicePort: 80}}\n";
    project.file("my chart/templates/a.yaml", ingress);
    project
}

fn init(project: &Project, line: &str) -> Ran {
    project.ran(project.command(&["init"]).args(shlex::split(line).unwrap()).output().unwrap())
}

/// The step that uses the action, in a workflow that actionlint passes.
fn step_of_workflow(project: &Project) -> Value {
    shell(project, "actionlint").exits(0);
    let text = read(project, WORKFLOW);
    assert!(text.lines().count() < 30, "{text}");
    serde_yaml::from_str::<Value>(&text).unwrap()["jobs"]["kubematrix"]["steps"][1].clone()
}

#[test]
fn a_chart_gets_one_short_workflow_that_passes() {
    let project = repository_with_chart();
    let ran = init(&project, &format!("--ci github --action {OWN}@{TAG} --k8s 1.21..1.22"));
    assert_has(&ran.exits(0).stdout, "Left out, since it was not found to work there: 1.22.");
    let made = shell(&project, "git ls-files --others --exclude='my chart'");
    assert_eq!(made.stdout, format!("{WORKFLOW}\n"));
    let step = step_of_workflow(&project);
    assert_eq!(step["uses"], format!("{OWN}@{TAG}"));
    let job = Machine::with_release(REAL).run_action(&project, &step["with"]);
    assert_has(&job.ran.exits(0).stdout, "works on 1.21");
    assert_has(&job.summary, "1.21");
    assert_has(&init(&project, "--ci github").exits(2).stderr, "already exists");
}

#[test]
fn with_no_address_it_writes_a_placeholder_and_says_so() {
    let project = Project::new("1.21", "");
    shell(project.scenario("a", "steps: [{run: 'true'}]"), "git init --quiet").exits(0);
    assert_has(&init(&project, "--ci github").exits(0).stdout, "placeholder _OWNER_/_REPO_@_REF_");
    assert!(read(&project, WORKFLOW).starts_with("# TODO"));
    assert_eq!(step_of_workflow(&project)["with"]["args"], "matrix");
}

#[test]
fn a_suite_below_the_root_keeps_its_words_as_text() {
    let project = repository_with_chart();
    let mut command = project.command(&["init", "--ci", "github", "--k8s", "1.22", "--", "sh", "-c", "a: #b ${{ x }}"]);
    project.ran(command.current_dir(project.path("my chart")).output().unwrap()).exits(0);
    let with = &step_of_workflow(&project)["with"];
    assert_eq!(with["args"], "suite --k8s 1.22 -- sh -c 'a: #b ${{ '${{' }} x }}'");
    assert_eq!(with["working-directory"], "my chart");
}

#[test]
fn a_kubebuilder_project_gets_jobs_for_its_own_make_targets() {
    let project = repository_with_chart();
    project.file("operator/PROJECT", "layout: [go.kubebuilder.io/v4]\n");
    project.file("operator/go.mod", "module a\n\ngo 1.24.0\n\nrequire (\n\tk8s.io/apimachinery v0.33.1\n)\n");
    project.file("operator/Makefile", ".PHONY: test\ntest: vet\n\tgo test ./...\ntest-e2e:\n\tgo test ./test/e2e\n");
    let written = |system: &str, file: &str| {
        let mut command = project.command(&["init", "--ci", system]);
        project.ran(command.current_dir(project.path("operator")).output().unwrap()).exits(0);
        serde_yaml::from_str::<Value>(&read(&project, file)).unwrap()
    };

    let jobs = &written("github", WORKFLOW)["jobs"];
    shell(&project, "actionlint").exits(0);
    for (job, args) in [
        ("kubematrix", "suite --envtest --k8s 1.31,1.32,1.33 -- make test"),
        ("kubematrix-e2e", "suite --backend kind --k8s 1.31,1.32,1.33 -- make test-e2e"),
    ] {
        assert_eq!(jobs[job]["steps"][1]["with"]["go-version-file"], "operator/go.mod");
        assert_eq!(jobs[job]["steps"][2]["with"]["args"], args);
    }

    let jobs = written("gitlab", ".gitlab-ci.yml");
    assert_eq!(jobs.as_mapping().unwrap().len(), 1);
    assert_eq!(jobs["kubematrix"]["image"], "golang:1.24");
    assert_eq!(jobs["kubematrix"]["script"][0], "cd \"$CI_PROJECT_DIR\"/operator");
    let run = "kubematrix suite --out ../kubematrix-report --envtest --k8s 1.31,1.32,1.33 -- make test";
    assert_eq!(jobs["kubematrix"]["script"][1], run);
}

#[test]
fn a_helm_operator_has_its_charts_checked() {
    let project = repository_with_chart();
    project.file("PROJECT", "layout: [helm.sdk.operatorframework.io/v1]\n");
    shell(&project, "mkdir helm-charts; mv 'my chart' helm-charts/app").exits(0);
    init(&project, "--ci github --k8s 1.21 --no-check").exits(0);
    assert_eq!(step_of_workflow(&project)["with"]["args"], "check helm-charts/app --k8s 1.21");
}

#[test]
fn what_ci_could_not_run_is_refused() {
    let project = repository_with_chart();
    for (line, cause) in [
        ("--ci github --action 'a/b@c d'", "write OWNER/REPO@REF"),
        ("--ci github /etc", "outside the repository"),
        ("--ci github -", "standard input"),
        ("--ci github 'my chart' -- true", "not both"),
        ("--action a/b@c", "--ci"),
    ] {
        assert_has(&init(&project, line).exits(2).stderr, cause);
    }
    shell(&project, "rm -r 'my chart'").exits(0);
    assert_has(&init(&project, "--ci gitlab").exits(2).stderr, "there is no scenario, chart or manifest");
    assert!(!project.path(".github").exists() && !project.path(".gitlab-ci.yml").exists());
}

#[test]
fn the_gitlab_job_verifies_its_download_and_leaves_junit_and_the_cache_where_it_says() {
    let (project, machine) = (repository_with_chart(), Machine::with_release(REAL));
    // The chart is the whole repository, so Helm loads whatever the job leaves in it.
    let root = project.path("my chart");
    project.file("my chart/.gitlab-ci.yml", "# Mine.\n");
    shell(&project, "mv .git 'my chart'").exits(0);
    let mut init = project.command(&["init", "--ci=gitlab", "--k8s=1.21", "--no-check", "--action"]);
    let ran = project.ran(init.arg(format!("{OWN}@main")).current_dir(&root).output().unwrap());
    assert_has(&ran.exits(0).stdout, "include: [{local: .gitlab/kubematrix.yml}]");
    assert_eq!(read(&project, "my chart/.gitlab-ci.yml"), "# Mine.\n");

    let file: Value = serde_yaml::from_str(&read(&project, "my chart/.gitlab/kubematrix.yml")).unwrap();
    let job = &file["kubematrix"];
    let release = job["variables"]["KUBEMATRIX_RELEASE"].as_str().unwrap().replace("https://github.com", &machine.site);
    let run = |keys: &[&str]| {
        let lines = keys.iter().flat_map(|key| job[key].as_sequence().unwrap());
        let mut command = bash(&project, &lines.map(|line| line.as_str().unwrap()).collect::<Vec<_>>().join("\n"));
        command.env("KUBEMATRIX_RELEASE", &release).env("CI_PROJECT_DIR", &root);
        project.ran(command.current_dir(&root).output().unwrap())
    };
    let cache = root.join(job["cache"]["paths"][0].as_str().unwrap());
    let this_week = cache.join(shell(&project, "date -u +%G-%V").stdout.trim());
    let earlier_week = cache.join("2001-01");
    let warm = std::env::var_os("KUBEMATRIX_CACHE").map_or(dirs::cache_dir().unwrap().join("kubematrix"), Into::into);
    fs::create_dir_all(&warm).unwrap();
    fs::create_dir_all(&earlier_week).unwrap();
    std::os::unix::fs::symlink(&warm, &this_week).unwrap();

    run(&["before_script", "script"]).exits(0);
    assert_eq!(this_week.read_link().unwrap(), warm);
    assert!(!earlier_week.exists());
    let junit = root.join(job["artifacts"]["reports"]["junit"].as_str().unwrap());
    assert_has(&fs::read_to_string(junit).unwrap(), "<testcase ");
    machine.spoil_archive();
    assert_has(&run(&["before_script"]).exits(1).stdout, "FAILED");
}
