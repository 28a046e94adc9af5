#pragma once

#include <string>

#include "base/clock.h"
#include "base/json.h"
#include "channel/guest.pb.h"

// What a guest says, in the JSON that E2B's clients expect. Any value that a guest can send gives
// valid JSON here, with dates and numbers that clients can parse.
namespace airlock::api {

WallTime guest_time(int64_t unix_ms);

json::object pairs_json(const google::protobuf::RepeatedPtrField<pb::Pair>& pairs);
json::object process_json(const pb::Process& process);
json::object end_json(const pb::ProcessEnded& ended);

json::object entry_json(const pb::Entry& entry);
json::object uploaded_json(const pb::Entry& entry);
json::object file_event_json(const pb::FileEvents::Event& event);

json::object control_metric_json(const pb::Metrics::Sample& sample);
json::object envd_metric_json(const pb::Metrics::Sample& sample);

std::string_view last_name_of(std::string_view path);

}  // namespace airlock::api
