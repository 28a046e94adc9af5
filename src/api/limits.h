#pragma once

#include "base/clock.h"
#include "base/units.h"

// The limits that the routes enforce themselves. docs/api.md lists them with those of other parts.
namespace airlock::api {

inline constexpr size_t max_body_bytes = 16 * MiB;
// For what carries a command's input whole: SendInput, a message of StreamInput, exec.
inline constexpr size_t max_input_body_bytes = 64 * MiB;
// A parsed value takes many times the room of its text.
inline constexpr size_t max_json_values = 100'000;

// Linux starts no program that has a longer argument.
inline constexpr size_t max_argument_bytes = 128 * KiB - 1;
inline constexpr size_t max_arguments = 32'768;
inline constexpr size_t max_command_line_bytes = 1 * MiB;
inline constexpr size_t max_path_bytes = 4095;
// Of a user, a process's tag or a watcher.
inline constexpr size_t max_name_bytes = 256;
inline constexpr std::chrono::seconds max_command_timeout = std::chrono::days(365);

inline constexpr size_t max_file_metadata_key_bytes = 246;
inline constexpr size_t max_file_metadata_bytes = 4096;
inline constexpr size_t max_part_head_bytes = 32 * KiB;
// Of a multipart body: all that belongs to no file.
inline constexpr size_t max_skipped_form_bytes = 1 * MiB;
// The reply to an upload lists its files.
inline constexpr size_t max_upload_reply_bytes = 16 * MiB;

// For each of stdout and stderr, when exec does not stream.
inline constexpr size_t max_exec_output_bytes = 4 * MiB;
inline constexpr size_t max_log_entries = 1000;
inline constexpr size_t max_error_message_bytes = 8 * KiB;

// How long a guest may take to answer, and to do work that grows with its files.
inline constexpr Duration guest_answer_time = 60s;
inline constexpr Duration guest_work_time = 10min;
inline constexpr Duration guest_log_time = 5s;
// How long a client may take to accept an error.
inline constexpr Duration farewell_time = 30s;

// How much of a long reply is held at a time.
inline constexpr size_t piece_bytes = 64 * KiB;

}  // namespace airlock::api
