#pragma once

#include "base/json.h"
#include "cluster/link.h"

// A call on a link is a request and a reply. Each is JSON in frames of data, and then one message:
// the method's name, or "result" or "error". After the reply, a call may go on as a stream.
namespace airlock::cluster {

struct Message {
  std::string head;
  json::value body;
};

Task<Result<void>> send_message(channel::Stream& stream, Message message);
Task<Result<Message>> receive_message(channel::Stream& stream);

Message reply_of(Result<json::value> outcome);

// The outer error is the transport's, and the inner one the callee's.
using Outcome = Result<Result<json::value>>;
Task<Outcome> converse(channel::Stream& stream, Message request);
Task<Outcome> make_call(Dialer& dialer, Message request, Duration limit);

}  // namespace airlock::cluster
