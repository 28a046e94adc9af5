#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/fd.h"
#include "model/layout.h"

// What `airlock serve` does as root before it gives root up, and `airlock stop` undoes.
namespace airlock::supervisor {

// The user and group `airlock`, which the service runs as.
struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
};

Result<Account> find_or_add_account();

// For good: no thread may exist yet that should keep root.
Result<void> become(Account account, const Layout& layout);

// Root runs programs that a data directory holds and that its settings name, so nobody else may be
// able to change either.
Result<void> check_trusted(const Layout& layout);

// Makes the folder if it is missing, and gives its layout by its real path. A folder that holds
// something else is refused.
Result<Layout> claim_data_directory(const std::string& path, Account account);

// Makes this process the data directory's one server, for as long as the result is open.
Result<Fd> lock_as_server(const Layout& layout);

// The pid of the process that holds that lock, if one does.
std::optional<pid_t> running_server(const Layout& layout);

// Waits for an earlier supervisor to finish its last request.
Result<Fd> lock_jails(const Layout& layout);

// All that a control replica needs of the next.
Result<void> set_up_state(const Layout& layout, Account account);

// Mounts the pool and makes every folder.
Result<void> set_up(const Layout& layout, Account account, std::optional<uint64_t> max_pool_size);

// Ends any VMM that is left and unmounts the pool. No server may be running.
Result<void> take_down(const Layout& layout);

struct Started {
  Fd socket;
  Fd process;
};
Result<Started> start_supervisor(const Layout& layout, std::optional<uint64_t> max_pool_size);

}  // namespace airlock::supervisor
