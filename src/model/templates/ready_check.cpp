#include "model/templates/ready_check.h"

namespace airlock {
namespace {

constexpr std::string_view stand_ins = R"bash(
command -v ss >/dev/null || ss() {
  local wanted= table address state port
  [[ $* =~ sport\ =\ :([0-9]+) ]] && wanted=${BASH_REMATCH[1]}
  for table in /proc/net/{tcp,udp}{,6}; do
    while read -r _ address _ state _; do
      [[ $state == 0A || ($state == 07 && $table == *udp*) ]] || continue
      port=$((16#${address##*:}))
      [[ $wanted && $wanted != "$port" ]] || echo "LISTEN *:$port"
    done <"$table"
  done 2>/dev/null
}
command -v pgrep >/dev/null || pgrep() {
  local process name
  for process in /proc/[0-9]*; do
    read -r name <"$process/comm" && [[ $name =~ ${!#} ]] && echo "${process#/proc/}" && return
  done 2>/dev/null
  return 1
}
command -v curl >/dev/null || curl() (
  [[ $* == *'%{http_code}'* && ${!#} =~ ^http://([^/:]+)(:([0-9]+))?(/.*)?$ ]] ||
    { echo 'curl: command not found' >&2; exit 127; }
  host=${BASH_REMATCH[1]} port=${BASH_REMATCH[3]:-80} path=${BASH_REMATCH[4]:-/}
  exec 3<>"/dev/tcp/${host/#localhost/127.0.0.1}/$port" || exit
  printf 'GET %s HTTP/1.0\r\nHost: %s:%s\r\n\r\n' "$path" "$host" "$port" >&3
  read -r _ status _ <&3 && printf %s "$status"
)
)bash";

}  // namespace

std::string with_stand_ins(std::string_view ready_command) {
  return std::string(stand_ins).append(ready_command);
}

}  // namespace airlock
