#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"

// Figures for Prometheus. A label's values must be few, and never a client's or a guest's text.
//
// A counter or histogram is a global of the file that feeds it. Only the event loop touches them.
namespace airlock::metrics {

using Labels = std::vector<std::string_view>;

// Its own texts must outlive it.
struct Family {
  std::string_view name;
  std::string_view help;
  Labels labels;
};

// Prometheus's text format, as it is being written.
class Page {
 public:
  static constexpr auto content_type = "text/plain; version=0.0.4; charset=utf-8";

  void begin(const Family& family, std::string_view type);
  // Of the family that was begun last.
  void add(const Labels& values, double value);

  void gauge(std::string_view name, std::string_view help, double value);
  void counter(std::string_view name, std::string_view help, double value);

  // `labels` are as written between the braces.
  void add_line(std::string_view suffix, std::string_view labels, double value);

  const std::string& text() const { return text_; }

 private:
  Family family_;
  std::string text_;
};

// Is on every page of add_all(), for as long as it lives.
class Instrument {
 public:
  Instrument(const Instrument&) = delete;
  Instrument& operator=(const Instrument&) = delete;
  virtual ~Instrument();

  virtual void add_to(Page& page) const = 0;

 protected:
  explicit Instrument(Family family);

  const Family family_;
};

class Counter final : public Instrument {
 public:
  // Those that are `expected` are there from the start, so that their first count shows as a rise.
  explicit Counter(Family family, const std::vector<Labels>& expected = {});

  void add(const Labels& values, uint64_t count = 1);
  void add_to(Page& page) const override;

 private:
  std::map<std::string, uint64_t> counts_;
};

// Of times from a millisecond to minutes.
class Histogram final : public Instrument {
 public:
  explicit Histogram(Family family) : Instrument(std::move(family)) {}

  void observe(const Labels& values, Duration time);
  void add_to(Page& page) const override;

 private:
  struct Series {
    std::vector<uint64_t> buckets;  // Each has only those that the one before it lacks.
    double seconds = 0;
  };

  std::map<std::string, Series> series_;
};

// Every instrument, and the usual figures of a process.
void add_all(Page& page);

}  // namespace airlock::metrics
