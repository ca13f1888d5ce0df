// Counts calls and live objects, injects failures, and ends the process at the first misuse.
#pragma once

#include <string>

enum class Failure { None, Once, NoMemory, Lost, Refusal };

// Every entry point starts here, and fails as this says.
Failure enter(const char *name);

// Whether the library whose names start like `name` has lost its devices.
bool is_lost(const char *name);

// Adds `change` to the number of live objects of a kind.
void count(const std::string &kind, long change);

[[noreturn]] void misuse(const std::string &what);

inline void require(bool holds, const char *otherwise) {
  if (!holds) misuse(otherwise);
}
