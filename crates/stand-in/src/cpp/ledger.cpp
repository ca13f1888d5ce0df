#include "ledger.h"

#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <unistd.h>

namespace {

struct Ledger {
  std::mutex lock;
  std::map<std::string, long> calls, live;
  // The `nth` call of `name` fails.
  std::string name;
  long nth = 0;
  Failure failure = Failure::None;
  bool has_fired = false;
};

// Never destroyed, since other threads may make calls while the process exits.
Ledger &ledger = *new Ledger;
thread_local const char *current = "a test";

// The first two letters tell the three drivers apart.
bool lost(const char *name) {
  return ledger.has_fired && ledger.failure == Failure::Lost && !strstr(name, "rtc") &&
         strncmp(name, ledger.name.c_str(), 2) == 0;
}

const char *listed(const std::map<std::string, long> &counts) {
  static thread_local std::string text;
  std::lock_guard guard(ledger.lock);
  text.clear();
  for (auto &[name, number] : counts)
    if (number) text += std::to_string(number) + " " + name + "\n";
  return text.c_str();
}

}  // namespace

Failure enter(const char *name) {
  std::lock_guard guard(ledger.lock);
  current = name;
  if (++ledger.calls[name] == ledger.nth && ledger.name == name) {
    ledger.has_fired = true;
    return ledger.failure;
  }
  return lost(name) ? Failure::Lost : Failure::None;
}

bool is_lost(const char *name) {
  std::lock_guard guard(ledger.lock);
  return lost(name);
}

void count(const std::string &kind, long change) {
  std::lock_guard guard(ledger.lock);
  ledger.live[kind] += change;
}

void misuse(const std::string &what) {
  fprintf(stderr, "misuse in %s: %s\n", current, what.c_str());
  _exit(1);
}

extern "C" {

// Counts calls from zero again, and gives lost devices back.
void stand_in_plan(const char *name, long nth, int failure) {
  std::lock_guard guard(ledger.lock);
  ledger.calls.clear();
  ledger.name = name;
  ledger.nth = nth;
  ledger.failure = Failure(failure);
  ledger.has_fired = false;
}

// Lines of a number and a name, which last until this thread asks again.
const char *stand_in_calls() { return listed(ledger.calls); }
const char *stand_in_live() { return listed(ledger.live); }
}
