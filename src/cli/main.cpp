// Every command, and the words that it takes.
#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/text.h"
#include "cli/backup/commands.h"
#include "cli/client/cluster.h"
#include "cli/client/commands.h"
#include "cli/client/keys.h"
#include "cli/client/mcp.h"
#include "cli/client/output.h"
#include "cli/client/secrets.h"
#include "cli/client/sign_in.h"
#include "cli/client/workspace/commands.h"
#include "cli/doctor.h"
#include "cli/migrate.h"
#include "cli/serve.h"
#include "cli/typed_text.h"
#include "cli/uninstall.h"
#include "cli/verify.h"
#include "cli/word_parser.h"
#include "model/metadata_keys.h"

namespace airlock::cli {
namespace {

std::optional<int64_t> seconds_in_timeout(const std::string& word) {
  if (const auto seconds = parse_integer<int64_t>(word)) return seconds;
  const auto period = parse_period(word);
  if (!period) {
    throw CLI::ValidationError(
        fmt::format("--timeout takes a period such as 90s or 5m, not \"{}\"", word));
  }
  if (to_lower(trim(word)) == "never") return std::nullopt;
  return std::chrono::ceil<std::chrono::seconds>(*period).count();
}

class CommandLine : public WordParser {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "airlock " AIRLOCK_VERSION);
    app_.require_subcommand(0, 1);
    add_data_dir(app_);
    add_server_commands();
    add_upkeep_commands();
    add_running_commands();
    add_sandbox_commands();
    add_workspace_commands();
    add_checkpoint_commands();
    add_mcp_command();
    add_network_commands();
    add_secret_commands();
    add_kms_commands();
    add_template_commands();
    add_snapshot_commands();
    add_project_commands();
    add_api_key_commands();
    add_cluster_commands();
    // Last, or every command would inherit it.
    app_.footer("With E2B_API_URL and E2B_API_KEY set, the sandbox commands use that server.");
  }

 private:
  Format format() const { return json_ ? Format::json : Format::text; }

  static void add_size(App& command, const std::string& prefix, SizeOptions& size,
                       const std::string& about) {
    command.add_option(prefix + "cpus", size.cpus, about)->type_name("N");
    add_text(command, prefix + "memory", size.memory, "SIZE", about);
  }
  static void add_timeout(App& command, std::optional<int64_t>& seconds, const char* about) {
    const auto keep = [&seconds](const std::string& word) {
      seconds = seconds_in_timeout(word);
      if (seconds == 0) tell("warning: --timeout 0 ends it at once; for no end, say `never`");
    };
    command.add_option_function<std::string>("--timeout", keep, about)->type_name("PERIOD");
  }
  void add_json(App& command) { command.add_flag("--json", json_, "Print JSON"); }
  void add_id(App& command) { add_text(command, "ID", id_, "", "The sandbox").required(); }
  void add_names(App& command, const std::string& title) {
    command.add_option(title, names_)->type_name("")->required();
  }

  void add_variables(App& command) {
    command.add_option("-e,--env", command_.variables, "Set a variable; NAME alone passes ours on")
        ->type_name("NAME[=VALUE]")
        ->allow_extra_args(false);
  }

  void add_sandbox_options(App& command) {
    add_text(command, "-t,--template", sandbox_.template_name, "NAME", "Default: base");
    add_size(command, "--", sandbox_.size, "Default: the template's");
    command
        .add_option("--durability", sandbox_.durability,
                    "none: no scheduled checkpoints, uploads, undo or recovery")
        ->type_name("full|none");
    add_text(command, "--workspace", sandbox_.workspace, "DIR",
             "Copy this folder to /workspace, and start commands there");
    const auto lend = [this](const std::string& label) {
      sandbox_.metadata[mcp_label_key] = label;
    };
    command
        .add_option_function<std::string>("--mcp", lend, "Let `airlock mcp --label LABEL` use it")
        ->type_name("LABEL");
    add_rights(command);
  }

  void add_rights(App& command) {
    add_list(command, "--secret", sandbox_.secrets, "[VARIABLE=]NAME",
             "Let it use this secret; the variable holds a placeholder");
    add_network_options(command);
  }

  void add_network_options(App& command) {
    NetworkOptions& network = sandbox_.network;
    add_list(command, "--allow", network.allow, "RULE",
             "Allow a host, *.suffix, address or @group");
    add_list(command, "--deny", network.deny, "ADDRESS",
             "Allow every public host but this address or range");
    command.add_flag("--internet", network.internet, "Allow every public host");
  }

  void add_policy_options(App& command) {
    add_network_options(command);
    command.add_flag("--none", sandbox_.network.none, "Allow nothing");
    add_json(command);
  }

  void add_network_commands() {
    App& network = add(app_, "network", "Print a sandbox's network policy, or replace it", [this] {
      return show_or_set_network(layout_, id_, sandbox_.network, format());
    });
    add_id(network);
    add_policy_options(network);

    App& audit = add(app_, "audit", "Print what gateways have allowed and refused", [this] {
      return (audit_.of_secrets ? print_secret_audit : print_audit)(layout_, audit_, format());
    });
    audit.add_option("--sandbox", audit_.sandbox, "Only this sandbox's")->type_name("ID");
    audit.add_flag("--refused", audit_.refused, "Only refusals");
    audit.add_option("-n,--lines", audit_.count, "The newest so many; default: 1000")
        ->type_name("N");
    add_json(audit);
    auto* secrets = audit.add_flag("--secrets", audit_.of_secrets,
                                   "The changes and uses of secrets and keys instead");
    audit.add_flag("--all-projects", audit_.all_projects, "Of every project, as the administrator")
        ->needs(secrets);
    audit.add_flag("--jsonl", audit_.as_lines, "Export the whole log as JSON Lines")
        ->needs(secrets)
        ->excludes("--json", "--lines");

    App& suite = add(app_, "verify", "Check containment on a throw-away server (as root)",
                     [this] { return done(verify(layout_, serve_, json_)); });
    add_settings_options(suite);
    add_json(suite);
  }

  void add_config(App& command) {
    command.add_option("--config", serve_.config, "Default: airlock.toml in the data directory")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }

  void add_settings_options(App& command) {
    add_config(command);
    command.add_option("--vmm", serve_.vmm, "Default: auto")->type_name("auto|firecracker|qemu");
  }

  void add_command_options(App& command) {
    add_variables(command);
    add_text(command, "-u,--user", command_.user, "USER", "Default: the template's");
    add_text(command, "-w,--workdir", command_.folder, "DIR", "Where the command starts");
    command.add_flag("-T,--no-terminal", command_.no_terminal, "Use pipes, even on a terminal");
    takes_a_command_.insert(command.prefix_command());
  }

  void add_server_commands() {
    App& server = add(app_, "serve", "Run the server in the foreground (as root)",
                      [this] { return serve(layout_, serve_); });
    server.add_option("--listen", serve_.listen, "Default: 127.0.0.1:7070")->type_name("HOST:PORT");
    add_settings_options(server);
    add_text(server, "--role", serve_.role, "all|control|node",
             "Default: all, a whole Airlock on one machine");
    add_text(server, "--log-format", serve_.log_format, "text|json",
             "json also logs every request. Default: $AIRLOCK_LOG_FORMAT, or text");

    add(app_, "stop", "Pause every sandbox, and end the server",
        [this] { return done(stop(layout_, data_dir_named_)); });
    App& assets =
        add(app_, "prepare", "Download the runtime and build built-in templates (as root)",
            [this] { return done(prepare(refresh_, names_)); });
    assets.add_option("TEMPLATE", names_, "Default: base")->type_name("");
    assets.add_flag("--refresh", refresh_, "Do it again, for the newest packages");
    add_json(add(app_, "doctor", "Say what this host can do, and how to mend what it cannot",
                 [this] { return doctor(layout_, json_); }));
    add(app_, "env", "Print the variables that point E2B's SDKs at this server",
        [this] { return print_env(layout_); });
    App& console = add(app_, "console", "Print a link that signs in to the web console, once",
                       [this] { return print_console_link(layout_, project_, format()); });
    console.add_option("--project", project_, "Default: that of E2B_API_KEY, or else default")
        ->type_name("PROJECT");
    add_json(console);
  }

  void add_upkeep_commands() {
    App& save =
        add(app_, "backup", "Write all of this machine's data to a file, as it runs (as root)",
            [this] { return done(back_up(layout_, serve_, destination_)); });
    add_text(save, "FILE", destination_, "", "A new file, or - for stdout").required();
    add_config(save);
    App& load = add(app_, "restore", "Fill an empty data directory from a backup (as root)",
                    [this] { return done(restore(layout_, serve_, source_)); });
    add_text(load, "FILE", source_, "", "From `airlock backup`, or - for stdin").required();
    add_config(load);

    App& remove = add(app_, "uninstall", "Remove all that Airlock has put on this host (as root)",
                      [this] { return done(uninstall(layout_, uninstall_)); });
    remove.add_flag("-y,--yes", uninstall_.yes, "Do not ask");
    remove.add_flag("--dry-run", uninstall_.dry_run, "Only list it");
  }

  void add_running_commands() {
    App& once = add(app_, "run", "Run a command in a new sandbox: run [OPTIONS] -- CMD...", [this] {
      sandbox_.variables = command_.variables;
      const bool keeps = keep_ || sandbox_.workspace;
      return cli::run(layout_, sandbox_, command_, keeps ? Afterwards::keep : Afterwards::remove);
    });
    add_sandbox_options(once);
    add_command_options(once);
    once.add_flag("--keep", keep_, "Keep the sandbox, and print its id on stderr");

    App& again = add(app_, "exec", "Run a command in a sandbox: exec [OPTIONS] ID -- CMD...",
                     [this] { return exec(layout_, id_, command_); });
    add_id(again);
    add_command_options(again);
    again.add_flag("-i,-t")->group("");  // Docker's habit; both are the default.

    App& login = add(app_, "shell", "Open a shell in a sandbox", [this]() -> Result<int> {
      if (command_.argv.empty()) return shell(layout_, id_, command_);
      return fail(Code::invalid_argument, "`shell` takes no command; use `airlock exec`");
    });
    add_id(login);
    add_command_options(login);
  }

  void add_sandbox_commands() {
    App& create = add(app_, "create", "Make a sandbox and print its id", [this] {
      sandbox_.variables = command_.variables;
      return create_sandbox(layout_, sandbox_);
    });
    add_sandbox_options(create);
    add_variables(create);
    add_timeout(create, sandbox_.timeout_seconds, "End it after this long; default: never");
    create.add_flag("--keep")->group("");

    add_json(
        add(app_, "ls", "List sandboxes", [this] { return list_sandboxes(layout_, format()); }));

    App& cp = add(app_, "cp", "Copy a file or a folder into or out of a sandbox",
                  [this] { return copy(layout_, source_, destination_, command_.user); });
    add_text(cp, "SOURCE", source_, "", "PATH, or ID:PATH").required();
    add_text(cp, "DESTINATION", destination_, "", "ID:PATH, or PATH").required();
    add_text(cp, "-u,--user", command_.user, "USER", "Who owns what is copied in");
    cp.add_flag("-r,-R,--recursive")->description("Does nothing: a folder is always copied whole");

    App& forward =
        add(app_, "port-forward", "Reach a sandbox's ports from this machine, until Ctrl-C",
            [this] { return forward_ports(layout_, id_, names_, address_); });
    add_id(forward);
    forward.add_option("PORT", names_, "PORT, or LOCAL:PORT; a LOCAL of 0 picks a free one")
        ->required()
        ->type_name("");
    add_text(forward, "--address", address_, "ADDRESS", "To listen on; default: 127.0.0.1");

    App& logs = add(app_, "logs", "Print what has happened in a sandbox",
                    [this] { return print_logs(layout_, id_, format()); });
    add_id(logs);
    add_json(logs);

    add_names(add(app_, "rm", "End sandboxes and delete their disks",
                  [this] { return remove_sandboxes(layout_, names_); }),
              "ID");
  }

  void add_workspace_commands() {
    const auto add_subject = [this](App& command) {
      add_id(command);
      command.add_option("PATH", review_.paths, "Only these, from the top of the workspace")
          ->type_name("");
    };
    App& diff = add(app_, "diff", "Show what has changed in a sandbox's workspace",
                    [this] { return diff_workspace(layout_, id_, review_, format()); });
    add_subject(diff);
    diff.add_flag("--summary", review_.summary, "One line for each file");
    add_json(diff);

    App& apply = add(app_, "apply", "Bring a workspace's changes back into its folder",
                     [this] { return apply_workspace(layout_, id_, review_); });
    add_subject(apply);
    add_text(apply, "--exactly", review_.fingerprint, "FINGERPRINT",
             "Only if they are still those that `diff` showed");
  }

  void add_mcp_command() {
    App& server = add(app_, "mcp", "Give a model sandboxes, as an MCP server on stdin and stdout",
                      [this] { return serve_mcp(layout_, sandbox_, mcp_); });
    add_list(server, "-t,--template", mcp_.templates, "NAME",
             "One that it may use; the first is its default. Default: base");
    add_rights(server);
    add_text(server, "--label", mcp_.label, "LABEL",
             "It sees only the sandboxes that have this one. Default: default");
    server.add_flag("--public-previews", mcp_.public_previews,
                    "Whoever can reach the server may open its sandboxes' ports");
    add_text(server, "--max-output", mcp_.max_output, "BYTES", "In one answer; default: 20000");
    add_text(server, "--max-sandboxes", mcp_.max_sandboxes, "N", "Running at once; default: 10");
  }

  void add_checkpoint_commands() {
    using Command = Result<int> (*)(const Layout&, const std::string&, Contents);
    const auto add_with_contents = [this](const char* name, const char* about, Command act,
                                          const char* about_disk) {
      App& command = add(app_, name, about, [this, act] {
        return act(layout_, id_, disk_only_ ? Contents::disk : Contents::full);
      });
      add_id(command);
      command.add_flag("--disk-only", disk_only_, about_disk);
    };
    add_with_contents("pause", "Save a sandbox and end its VM", pause_sandbox,
                      "Drop its memory and processes");
    add_with_contents("resume", "Run a paused sandbox again", resume_sandbox,
                      "Boot it from its disk, and drop its memory");
    add_with_contents("checkpoint", "Save a sandbox as it runs, and print the checkpoint's id",
                      take_checkpoint, "Without its memory");

    App& list = add(app_, "checkpoints", "List what a sandbox can be rolled back to", [this] {
      return names_.empty() ? list_checkpoints(layout_, id_, format())
                            : remove_checkpoints(layout_, id_, names_);
    });
    add_id(list);
    list.add_option("--rm", names_, "Delete these instead")->type_name("CHECKPOINT");
    add_json(list);

    App& back =
        add(app_, "rollback", "Return a sandbox to a checkpoint, and print the one that undoes it",
            [this] { return roll_back(layout_, id_, name_); });
    add_id(back);
    add_text(back, "CHECKPOINT", name_, "", "From `airlock checkpoints ID`").required();

    App& fork = add(app_, "fork", "Clone a sandbox with its memory, and print the new ids",
                    [this] { return fork_sandbox(layout_, id_, fork_); });
    add_id(fork);
    fork.add_option("-n,--count", fork_.count, "How many, up to 100; default: 1")->type_name("N");
    add_timeout(fork, fork_.timeout_seconds, "End each after this long; default: never");
    fork.add_option("--from", fork_.checkpoint, "One of its checkpoints; default: its present")
        ->type_name("CHECKPOINT");
    fork.add_flag("--inherit-secrets", fork_.inherit_secrets,
                  "Let each use the original's secrets");
  }

  void add_secret_scope(App& command) {
    auto& sandbox = add_text(command, "--sandbox", scope_.sandbox, "ID",
                             "One sandbox's, and not the project's");
    add_text(command, "--organization", scope_.organization, "NAME",
             "An organization's, as the administrator")
        .excludes(&sandbox);
  }

  void add_secret_terms(App& command) {
    add_list(command, "--host", terms_.hosts, "HOST", "Where it may go: a host, or *.suffix");
    auto& header = add_text(command, "--header", terms_.header, "'NAME: TEXT'",
                            "With {} for the value; default: 'Authorization: Bearer {}'");
    add_text(command, "--basic-user", terms_.basic_user, "USER",
             "Send it as this user's Basic password")
        .excludes(&header);
    add_text(command, "--kind", terms_.kind, "header|password|totp",
             "The last two are for the browser; default: header");
    add_list(command, "--method", terms_.methods, "METHOD", "Only for this method; default: any");
    add_list(command, "--path", terms_.paths, "PATH", "Only under this path; default: /");
    add_text(command, "--expires", terms_.expires, "TIME|PERIOD|never",
             "Such as 2030-01-02T03:04:05Z or 12h; default: never");
    add_list(command, "--rate", terms_.rates, "LIMIT",
             "Such as 60/m or sandbox=5/10s; default: none");
  }

  void add_secret_commands() {
    App& group = add(app_, "secret", "Manage credentials that sandboxes use and cannot read", {});
    App& set = add(group, "set", "Make or rotate a secret, with its value on stdin",
                   [this] { return set_secret(layout_, name_, scope_, terms_, format()); });
    add_text(set, "NAME", name_, "", "").required();
    takes_a_secret_ = set.allow_extras();
    add_secret_terms(set);
    add_secret_scope(set);
    add_json(set);

    App& list = add(group, "ls", "List secrets, without their values",
                    [this] { return list_secrets(layout_, scope_, format()); });
    add_secret_scope(list);
    add_json(list);

    App& remove = add(group, "rm", "Delete secrets, by name or id",
                      [this] { return remove_secrets(layout_, scope_, names_); });
    add_names(remove, "NAME");
    add_secret_scope(remove);

    App& attach = add(group, "attach", "Let a sandbox use secrets, and print all that it may use",
                      [this] { return attach_secrets(layout_, id_, names_); });
    add_id(attach);
    attach.add_option("NAME", names_, "NAME, or VARIABLE=NAME")->type_name("");

    App& detach = add(group, "detach", "Take secrets from a sandbox, and print those that are left",
                      [this] { return detach_secrets(layout_, id_, names_); });
    add_id(detach);
    add_names(detach, "NAME");
  }

  void add_kms_commands() {
    App& group = add(app_, "kms", "Manage the keys that projects are encrypted under", {});
    add_json(add(group, "ls", "List each project's key and its state",
                 [this] { return list_keys(layout_, format()); }));
    App& set = add(group, "set", "Wrap a project's key with another",
                   [this] { return set_key(layout_, name_, key_, format()); });
    add_text(set, "PROJECT", name_, "", "").required();
    add_text(set, "KEY", key_, "", "local, aws:KEY or vault:MOUNT/KEY").required();
    add_json(set);
    App& rotate =
        add(group, "rotate", "Wrap a project's key again, or replace the key file's", [this] {
          return project_ ? rotate_key(layout_, *project_, format()) : rotate_key_file(layout_);
        });
    add_text(rotate, "PROJECT", project_, "", "Default: rotate the key file");
    add_json(rotate);

    using Command = Result<int> (*)(const Layout&, const std::string&, Format);
    const auto add_for_project = [&](const char* name, const char* about, Command act) {
      App& command = add(group, name, about, [this, act] { return act(layout_, name_, format()); });
      add_text(command, "PROJECT", name_, "", "").required();
      add_json(command);
    };
    add_for_project("revoke", "Disable a local key, and wait until the project is locked",
                    revoke_key);
    add_for_project("enable", "Enable a local key again", enable_key);
    add_for_project("check", "Ask the key's service now; fails unless the key is active",
                    check_key);
  }

  void add_build_options(App& command) {
    add_text(command, "NAME", build_.name, "", "NAME, or NAME:TAG").required();
    auto& folder = add_text(command, "DIR", build_.folder, "", "Holds a Dockerfile and its files");
    add_text(command, "--image", build_.image, "REF",
             "An image in a registry, or an archive of one")
        .excludes(&folder);
    add_text(command, "-f,--file", build_.dockerfile, "FILE", "Default: DIR/Dockerfile")
        .needs(&folder);
    add_list(command, "--build-arg", build_.arguments, "NAME[=VALUE]",
             "Set an ARG; NAME alone passes our variable on")
        .needs(&folder);
    add_list(command, "--tag", build_.tags, "TAG", "Give the build this tag");
    add_size(command, "--", build_.size, "What a sandbox gets");
    add_size(command, "--max-", build_.max_size, "The most that a sandbox may ask for");
    add_text(command, "--disk", build_.disk, "SIZE", "The size of a sandbox's disk");
    add_text(command, "--start", build_.start, "CMD", "Already running in every new sandbox");
    add_text(command, "--ready", build_.ready, "CMD", "Repeated until it succeeds, after --start");
    add_text(command, "--ready-timeout", build_.ready_timeout, "PERIOD", "How long that may take");
    command.add_flag("--no-cache", build_.no_cache, "Run every step again");
    add_text(command, "--registry-user", build_.registry_user, "USER",
             "Log in, with the password on stdin or in $AIRLOCK_REGISTRY_PASSWORD");
  }

  void add_template_commands() {
    App& group = add(app_, "template", "Manage templates", {});
    add_build_options(add(group, "build", "Build a template from DIR or --image, and print its id",
                          [this] { return build_template(layout_, build_); }));
    add_json(
        add(group, "ls", "List templates", [this] { return list_templates(layout_, format()); }));
    add_names(add(group, "rm", "Remove templates, or with NAME:TAG only a tag",
                  [this] { return remove_templates(layout_, names_); }),
              "NAME");
    App& tag = add(group, "tag", "Give a build more tags",
                   [this] { return tag_template(layout_, name_, names_); });
    add_text(tag, "NAME", name_, "", "NAME, or NAME:TAG").required();
    add_names(tag, "TAG");
    add(group, "prune", "Drop the cache of build steps",
        [this] { return prune_build_cache(layout_); });
  }

  void add_snapshot_commands() {
    App& group = add(app_, "snapshot", "Manage the snapshots that SDKs have taken", {});
    add_json(
        add(group, "ls", "List snapshots", [this] { return list_snapshots(layout_, format()); }));
    add_names(add(group, "rm", "Delete snapshots, by name or id",
                  [this] { return remove_snapshots(layout_, names_); }),
              "NAME");
  }

  void add_quota_options(App& command) {
    add_text(command, "NAME", name_, "", "").required();
    add_text(command, "--sandboxes", quota_.sandboxes, "N", "That are not paused");
    add_text(command, "--vcpus", quota_.vcpus, "N", "Of those sandboxes together");
    add_text(command, "--memory", quota_.memory, "SIZE", "Of those sandboxes together");
    add_text(command, "--storage", quota_.storage, "SIZE", "Paused sandboxes count too");
    add_text(command, "--creates-per-second", quota_.creates_per_second, "N", "");
    add_json(command);
  }

  void add_project_commands() {
    App& group = add(app_, "project", "Manage projects", {});
    App& create = add(group, "create", "Make a project and print its id",
                      [this] { return create_project(layout_, name_, organization_, format()); });
    add_text(create, "NAME", name_, "", "").required();
    add_text(create, "--organization", organization_, "NAME", "Default: default");
    add_json(create);
    add_json(
        add(group, "ls", "List projects", [this] { return list_projects(layout_, format()); }));
    App& ceiling =
        add(group, "ceiling", "Print or set the most network that its sandboxes get",
            [this] { return show_or_set_ceiling(layout_, name_, sandbox_.network, format()); });
    add_text(ceiling, "NAME", name_, "", "").required();
    add_policy_options(ceiling);
    App& durability = add(group, "durability", "Set the durability of the sandboxes that it makes",
                          [this] { return set_durability(layout_, name_, durability_); });
    add_text(durability, "NAME", name_, "", "").required();
    add_text(durability, "DURABILITY", durability_, "", "full, none, or default").required();
    add_quota_options(add(group, "quota",
                          "Print or set the most that it may use; `none` lifts a limit",
                          [this] { return show_or_set_quota(layout_, name_, quota_, format()); }));
    add_names(add(group, "rm", "Remove projects, by name or id",
                  [this] { return remove_projects(layout_, names_); }),
              "NAME");
  }

  void add_api_key_commands() {
    App& group = add(app_, "api-key", "Manage API keys", {});
    App& create = add(group, "create", "Make a key and print it, this once", [this] {
      return create_api_key(layout_, project_.value_or("default"), name_, format());
    });
    create.add_option("--project", project_, "Default: default")->type_name("PROJECT");
    add_text(create, "--name", name_, "NAME", "What the key is for");
    add_json(create);
    App& list = add(group, "ls", "List keys",
                    [this] { return list_api_keys(layout_, project_.value_or(""), format()); });
    list.add_option("--project", project_, "Only this project's")->type_name("PROJECT");
    add_json(list);
    add_names(
        add(group, "rm", "Revoke keys, by id", [this] { return remove_api_keys(layout_, names_); }),
        "ID");
  }

  void add_cluster_commands() {
    App& group = add(app_, "node", "Manage a cluster's nodes", {});
    add_json(add(group, "ls", "List nodes", [this] { return list_nodes(layout_, format()); }));
    App& drain = add(group, "drain", "Move a node's sandboxes to others, and place no more on it",
                     [this] { return drain_node(layout_, name_, drain_); });
    add_text(drain, "NAME", name_, "", "Its name or id").required();
    drain.add_flag("--no-wait", drain_.no_wait, "Return as soon as it has begun");
    drain.add_flag("--undo", drain_.undo, "Place sandboxes on it again");
    App& remove = add(group, "rm", "Give up a node whose lease has run out, and forget it",
                      [this] { return remove_node(layout_, name_); });
    add_text(remove, "NAME", name_, "", "Its name or id").required();

    App& move = add(app_, "migrate", "Copy a stopped server's data to PostgreSQL and S3 (as root)",
                    [this] { return done(migrate(layout_, serve_, objects_from_)); });
    move.add_option("--config", serve_.config, "Has the new `database` and `object_store`")
        ->type_name("FILE")
        ->allow_extra_args(false)
        ->required();
    add_text(move, "--objects-from", objects_from_, "STORE",
             "The `object_store` so far; default: the data directory's");
  }

  // What the parser fills in. Each command reads its own.
  ServeOptions serve_;
  UninstallOptions uninstall_;
  SandboxOptions sandbox_;
  AuditOptions audit_;
  BuildOptions build_;
  ForkOptions fork_;
  McpOptions mcp_;
  ReviewOptions review_;
  DrainOptions drain_;
  QuotaOptions quota_;
  SecretScope scope_;
  TermOptions terms_;
  std::string id_, name_, organization_, durability_, source_, destination_, key_;
  std::string address_ = "127.0.0.1";
  std::optional<std::string> project_, objects_from_;
  Words names_;
  bool disk_only_ = false, json_ = false, keep_ = false, refresh_ = false;
};

// Otherwise the next file or socket to be opened would be taken for stdin, stdout or stderr.
void fill_closed_descriptors() {
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) _exit(failed_around_a_command);
  }
}

}  // namespace
}  // namespace airlock::cli

int main(int argc, char** argv) {
  airlock::cli::fill_closed_descriptors();
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, no child's failure could be seen.
  try {
    return airlock::cli::CommandLine().run({argv + 1, argv + argc});
  } catch (const std::exception& exception) {
    airlock::cli::tell(airlock::printable(exception.what()));
    return airlock::cli::failed_around_a_command;
  }
}
