// An item gets a stack of its own only when it has to wait, so most launches use one.

#include "grid.h"

#include <deque>
#include <memory>
#include <ucontext.h>
#include <vector>

#include "ledger.h"

namespace {

constexpr size_t STACK_BYTES = 512 << 10;

struct Fiber {
  ucontext_t context;
  std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
  Item item;
};

struct Grid {
  void (*entry)(const char *);
  const char *arguments;
  Item **current;
  // The next item of the group, if its number is below `items`.
  Item next;
  unsigned items;
  ucontext_t scheduler;
  std::deque<Fiber> fibers;
  Fiber *running;
  std::deque<Fiber *> ready, waiting, idle;
  // Where the waiting ones are.
  int line;
};

thread_local Grid *grid;

Index split(unsigned long number, Index size) {
  return {unsigned(number % size.x), unsigned(number / size.x % size.y), unsigned(number / size.x / size.y)};
}

void join(std::deque<Fiber *> &queue) {
  queue.push_back(grid->running);
  swapcontext(&grid->running->context, &grid->scheduler);
}

void meet(int line) {
  require(grid->waiting.empty() || grid->line == line, "a group's items wait at different barriers");
  grid->line = line;
  join(grid->waiting);
}

void run_items() {
  for (Item &item = grid->running->item;; join(grid->idle)) {
    while (grid->next.number < grid->items) {
      item = grid->next;
      item.thread = split(grid->next.number++, item.size);
      grid->entry(grid->arguments);
    }
  }
}

Fiber *take(std::deque<Fiber *> &queue) {
  Fiber *first = queue.front();
  queue.pop_front();
  return first;
}

Fiber *idle_fiber() {
  if (!grid->idle.empty()) return take(grid->idle);
  Fiber *fiber = &grid->fibers.emplace_back();
  getcontext(&fiber->context);
  fiber->context.uc_stack = {fiber->stack.get(), 0, STACK_BYTES};
  makecontext(&fiber->context, run_items, 0);
  return fiber;
}

void run_group() {
  for (;;) {
    if (grid->next.number < grid->items) {
      grid->running = idle_fiber();
    } else if (!grid->ready.empty()) {
      grid->running = take(grid->ready);
    } else if (grid->waiting.empty()) {
      return;
    } else {
      require(grid->waiting.size() == grid->items, "some of a group's items skipped a barrier");
      grid->ready.swap(grid->waiting);
      continue;
    }
    *grid->current = &grid->running->item;
    swapcontext(&grid->scheduler, &grid->running->context);
  }
}

}  // namespace

void run_grid(void (*entry)(const char *), const char *arguments, Item **current, Index groups, Index size) {
  Grid state{entry, arguments, current, {}, size.x * size.y * size.z};
  grid = &state;
  for (unsigned long group = 0; group < 1ul * groups.x * groups.y * groups.z; group++) {
    state.next = {{}, split(group, groups), size, groups, 0, meet, [] { join(grid->ready); }};
    run_group();
  }
}
