#pragma once

#include "cluster/member.h"
#include "model/layout.h"
#include "model/settings.h"

// What the roles of a cluster make of the settings. All of these block.
namespace airlock::cli {

// Takes in the variables that stand for settings.
Result<void> read_cluster_variables(Settings& settings);

// Names the first setting that the role needs and lacks.
Result<void> check_role(std::string_view role, const Settings& settings);

// Before root is given up, as the file may be root's alone.
Result<std::string> read_cluster_token(const Settings& settings);

// Makes them if there are none. After root is given up.
Result<net::KeyPair> node_keys(const Layout& layout);

// Makes the node's id and key, if it has none. After root is given up.
Result<cluster::MemberConfig> member_config(const Layout& layout, const Settings& settings,
                                            std::string token, net::Listener listener);

}  // namespace airlock::cli
