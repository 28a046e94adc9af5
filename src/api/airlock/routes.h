#pragma once

#include "api/control_routes.h"

// The routes beneath /airlock/v1: what E2B's API lacks.
namespace airlock::api {

Task<Result<void>> exec_command(ControlCall& call);
Task<Result<void>> signal_command(ControlCall& call);
Task<Result<void>> open_tunnel(ControlCall& call);

Task<Result<void>> get_sandbox_state(ControlCall& call);
Task<Result<void>> take_checkpoint(ControlCall& call);
Task<Result<void>> list_checkpoints(ControlCall& call);
Task<Result<void>> delete_checkpoint(ControlCall& call);
Task<Result<void>> roll_back_sandbox(ControlCall& call);

Task<Result<void>> get_status(ControlCall& call);
Task<Result<void>> stop_server(ControlCall& call);
Task<Result<void>> list_projects(ControlCall& call);
Task<Result<void>> create_project(ControlCall& call);
Task<Result<void>> delete_project(ControlCall& call);
Task<Result<void>> set_durability(ControlCall& call);
Task<Result<void>> list_api_keys(ControlCall& call);
Task<Result<void>> create_api_key(ControlCall& call);
Task<Result<void>> revoke_api_key(ControlCall& call);

Task<Result<void>> get_quota(ControlCall& call);
Task<Result<void>> set_quota(ControlCall& call);
Task<Result<void>> list_nodes(ControlCall& call);
Task<Result<void>> remove_node(ControlCall& call);
Task<Result<void>> drain_node(ControlCall& call);
Task<Result<void>> lift_drain(ControlCall& call);

Task<Result<void>> get_audit(ControlCall& call);
Task<Result<void>> get_ceiling(ControlCall& call);
Task<Result<void>> set_ceiling(ControlCall& call);

Task<Result<void>> list_secrets(ControlCall& call);
Task<Result<void>> set_secret(ControlCall& call);
Task<Result<void>> get_secret(ControlCall& call);
Task<Result<void>> delete_secret(ControlCall& call);
Task<Result<void>> get_attachments(ControlCall& call);
Task<Result<void>> replace_attachments(ControlCall& call);
Task<Result<void>> get_secret_audit(ControlCall& call);

Task<Result<void>> list_project_keys(ControlCall& call);
Task<Result<void>> set_project_key(ControlCall& call);
Task<Result<void>> rotate_project_key(ControlCall& call);
Task<Result<void>> revoke_project_key(ControlCall& call);
Task<Result<void>> enable_project_key(ControlCall& call);
Task<Result<void>> check_project_key(ControlCall& call);
Task<Result<void>> rotate_key_file(ControlCall& call);

}  // namespace airlock::api
