#pragma once

#include "api/control_routes.h"

// E2B's control API. SDKs call the v1 routes up to 2.50, and the v2 ones from 2.51.
namespace airlock::api {

Task<Result<void>> create_sandbox_v1(ControlCall& call);
Task<Result<void>> create_sandbox_v2(ControlCall& call);
// As v2, but with no deadline and no network unless they are asked for.
Task<Result<void>> create_lasting_sandbox(ControlCall& call);

Task<Result<void>> connect_sandbox_v1(ControlCall& call);
Task<Result<void>> connect_sandbox_v2(ControlCall& call);
Task<Result<void>> list_sandboxes_v1(ControlCall& call);
Task<Result<void>> list_sandboxes_v2(ControlCall& call);
Task<Result<void>> get_sandbox(ControlCall& call);
Task<Result<void>> kill_sandbox(ControlCall& call);
Task<Result<void>> set_sandbox_timeout(ControlCall& call);
Task<Result<void>> refresh_sandbox(ControlCall& call);
Task<Result<void>> replace_sandbox_network(ControlCall& call);

Task<Result<void>> pause_sandbox(ControlCall& call);
Task<Result<void>> resume_sandbox(ControlCall& call);
Task<Result<void>> set_paused_retention(ControlCall& call);
Task<Result<void>> fork_sandbox(ControlCall& call);
Task<Result<void>> create_snapshot(ControlCall& call);
Task<Result<void>> list_snapshots(ControlCall& call);
// As connect and fork, but they set no deadline unless one is asked for.
Task<Result<void>> resume_lasting_sandbox(ControlCall& call);
Task<Result<void>> fork_lasting_sandbox(ControlCall& call);

Task<Result<void>> get_template_alias(ControlCall& call);
Task<Result<void>> get_template(ControlCall& call);
Task<Result<void>> list_templates_v1(ControlCall& call);
Task<Result<void>> list_templates_v2(ControlCall& call);
Task<Result<void>> list_template_builds(ControlCall& call);
Task<Result<void>> update_template(ControlCall& call);
// Or a snapshot.
Task<Result<void>> delete_template(ControlCall& call);
Task<Result<void>> list_template_tags(ControlCall& call);
Task<Result<void>> assign_template_tags(ControlCall& call);
Task<Result<void>> remove_template_tags(ControlCall& call);

Task<Result<void>> declare_build(ControlCall& call);
Task<Result<void>> get_upload_link(ControlCall& call);
Task<Result<void>> put_upload(ControlCall& call);
Task<Result<void>> start_build(ControlCall& call);
Task<Result<void>> get_build_status(ControlCall& call);
Task<Result<void>> clear_build_cache(ControlCall& call);

Task<Result<void>> create_secret(ControlCall& call);
Task<Result<void>> update_secret(ControlCall& call);
Task<Result<void>> get_project_secret(ControlCall& call);
Task<Result<void>> list_project_secrets(ControlCall& call);

Task<Result<void>> get_sandbox_metrics(ControlCall& call);
Task<Result<void>> get_sandbox_logs_v1(ControlCall& call);
Task<Result<void>> get_sandbox_logs_v2(ControlCall& call);

}  // namespace airlock::api
