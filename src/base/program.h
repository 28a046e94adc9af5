#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"
#include "base/result.h"

namespace airlock {

enum class Output { captured, shown };

// Runs a program, with no shell, and blocks until it ends. Gives what it printed, if that was
// captured; if it fails, the error quotes the end of it. At the deadline it is killed.
Result<std::string> run_program(const std::vector<std::string>& command, Deadline deadline,
                                Output output = Output::captured);

// The words as exec() wants them. They must outlive the result.
std::vector<char*> as_argv(std::vector<std::string>& words);

// A pidfd: unlike a pid, it never comes to mean another process. It is readable once that has
// ended.
Result<Fd> open_process(pid_t pid);
void signal_process(const Fd& process, int signal);

// Blocks. False if the deadline came first.
bool wait_for_exit(const Fd& process, Deadline deadline);

// The folder that holds the running program.
std::string own_folder();

}  // namespace airlock
