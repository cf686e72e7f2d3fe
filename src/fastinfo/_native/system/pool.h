// The thread pool, and each thread's scratch memory.
//
// The caller works too, and waits only for tasks that a worker has begun. Workers start on first
// use, spin briefly after a call and then sleep. A call that finds the pool in use runs inline.
// A forked child starts with a new pool.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>
#include <system_error>
#include <thread>

#if !defined(_WIN32)
#include <pthread.h>
#include <sched.h>
#endif
#if defined(__x86_64__) || defined(_M_X64)
#include <immintrin.h>
#endif

namespace pool {

using Index = std::ptrdiff_t;
using Task = void (*)(void* context, Index task);

constexpr int MAX_THREADS = 256;
constexpr std::size_t SCRATCH_BYTES = 1088 * 1024;

// Times, in nanoseconds.
constexpr int64_t SPIN = 100'000;            // a worker stays awake this long after a call
constexpr int64_t WORTH_WAKING = 60'000;     // less work than this ends before a sleeper helps
constexpr int64_t WORK_PER_THREAD = 4'000;   // the least that pays for one more thread
constexpr int64_t STALL = 500'000;           // a wait this long means that a worker lost its core
constexpr int64_t LONGEST_REST = 200'000'000;

inline int64_t now() {
    using namespace std::chrono;
    return duration_cast<nanoseconds>(steady_clock::now().time_since_epoch()).count();
}

inline void relax() {
#if defined(__x86_64__) || defined(_M_X64)
    _mm_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

// The core that this thread is on, or -1 where the system does not say.
inline int current_core() {
#if defined(__linux__)
    return sched_getcpu();
#else
    return -1;
#endif
}

inline void run_alone(Task task, void* context, Index count) {
    for (Index i = 0; i < count; i++) task(context, i);
}

class Pool {
  public:
    // Run tasks 0 to count - 1, which would take one thread about `work` nanoseconds.
    void run(Task task, void* context, Index count, int threads, int64_t work) {
        bool shared = false;
        if (!in_use.exchange(true, std::memory_order_acquire)) {
            int64_t start = now();
            // In a run of back-to-back calls, one wake-up serves all of them.
            bool worth_it = work >= WORTH_WAKING || start - last_call < SPIN;
            shared = worth_it && (start >= rest_until || work > 16 * last_stall);
            if (shared) share(task, context, count, threads, start);
            in_use.store(false, std::memory_order_release);
        }
        if (!shared) run_alone(task, context, count);
        last_call.store(now(), std::memory_order_relaxed);
    }

  private:
    // Each thread starts on its own run of tasks, so repeated calls find their data in its cache.
    struct alignas(128) Range {
        std::atomic<Index> next;
        Index end;
    };
    struct Sleeper {
        std::mutex mutex;
        std::condition_variable wake;
        std::atomic<bool> asleep{false};
    };
    static constexpr unsigned OPEN = 1u << 31;

    void share(Task task, void* context, Index count, int threads, int64_t start) {
        hire(threads - 1);
        threads = std::min(threads, workers + 1);
        this->task = task;
        this->context = context;
        for (int i = 0; i < threads; i++) {
            ranges[i].next.store(count * i / threads, std::memory_order_relaxed);
            ranges[i].end = count * (i + 1) / threads;
        }
        team = threads;
        caller_core = current_core();
        door = OPEN;
        calls++;
        for (int i = 1; i < threads; i++) {
            if (!sleepers[i].asleep) continue;
            { std::lock_guard<std::mutex> lock(sleepers[i].mutex); }
            sleepers[i].wake.notify_one();
        }
        work_through(0);
        door &= ~OPEN;
        int64_t finished = now(), waited = 0;
        while (door != 0) {
            waited = now() - finished;
            // Sleeping frees this core for a worker that has lost its own.
            if (waited < SPIN) relax();
            else std::this_thread::sleep_for(std::chrono::microseconds(20));
        }
        note_wait(waited, finished - start, finished + waited);
    }

    // If another process holds the cores, waits cost more than workers save. Keep an account of
    // the two, and when it is overdrawn leave the workers out for a time that grows each time.
    void note_wait(int64_t waited, int64_t saved, int64_t time) {
        credit = std::min(credit + saved - waited, 20 * STALL);
        if (credit == 20 * STALL) rest = 0;
        if (crowded.exchange(false)) waited = std::max(waited, SPIN);
        else if (credit >= 0 || waited < STALL) return;
        last_stall = waited;
        rest = std::min(std::max(2 * rest, 16 * waited), LONGEST_REST);
        rest_until = time + rest;
        credit = 0;
    }

    void hire(int wanted) {
        try {
            for (; workers < wanted; workers++)
                std::thread(&Pool::serve, this, workers + 1, calls.load()).detach();
        } catch (const std::system_error&) {
            // The system has no more threads to give: go on with those we have.
        }
    }

    void work_through(int self) {
        const int threads = team;
        for (int i = 0; i < threads; i++) {
            Range& range = ranges[(self + i) % threads];
            for (Index next; (next = range.next++) < range.end;) task(context, next);
        }
    }

    void serve(int self, uint64_t seen) {
        for (int64_t last_needed = now();;) {
            if (calls == seen && now() - last_needed < SPIN) {
                for (int i = 0; i < 32 && calls == seen; i++) relax();
                if (calls == seen) std::this_thread::yield();
                continue;
            }
            if (calls == seen || self >= team) sleep_until_needed(self, seen);
            seen = calls;
            if (caller_core >= 0 && caller_core == current_core()) {  // we would only take turns
                if (self == 1) crowded = true;
                last_needed = now() - SPIN;
                continue;
            }
            unsigned state = door;
            while ((state & OPEN) && !door.compare_exchange_weak(state, state + 1)) {}
            if (state & OPEN) {
                if (self < team) work_through(self);
                door--;
            }
            last_needed = now();
        }
    }

    void sleep_until_needed(int self, uint64_t seen) {
        Sleeper& sleeper = sleepers[self];
        std::unique_lock<std::mutex> lock(sleeper.mutex);
        sleeper.asleep = true;
        sleeper.wake.wait(lock, [&] { return calls != seen && self < team; });
        sleeper.asleep = false;
    }

    std::atomic<int64_t> last_call{0};  // when it ended

    // Only the caller that holds `in_use` touches these.
    std::atomic<bool> in_use{false};
    int workers = 0;
    int64_t credit = 0, rest = 0, rest_until = 0, last_stall = 0;

    // The current call. `door` is the OPEN bit plus the number of workers inside.
    alignas(128) std::atomic<uint64_t> calls{0};
    std::atomic<unsigned> door{0};
    std::atomic<int> team{0}, caller_core{-1};
    std::atomic<bool> crowded{false};  // the first worker was put on the caller's core
    Task task = nullptr;
    void* context = nullptr;
    Range ranges[MAX_THREADS];
    Sleeper sleepers[MAX_THREADS];
};

inline std::atomic<int> thread_limit{1};
inline int get_thread_limit() { return thread_limit; }
inline void set_thread_limit(int threads) { thread_limit = threads; }

// A thread's calls may borrow another library's threads, which would otherwise spin on the cores
// that ours need. `loop` runs `body` over parts of a range, each at least `grain` long.
struct Lender {
    using Body = void (*)(int64_t begin, int64_t end, void* context);
    using Loop = int32_t (*)(int64_t begin, int64_t end, int64_t grain, Body body, void* context);
    Loop loop;
    int threads;

    void run(Task task, void* context, Index count, int team) const {
        auto part = [=](int64_t begin, int64_t end) {
            for (int64_t i = begin; i < end; i++) task(context, i);
        };
        Body body = [](int64_t begin, int64_t end, void* closure) {
            (*static_cast<decltype(part)*>(closure))(begin, end);
        };
        loop(0, count, (count + team - 1) / team, body, &part);
    }
};
inline thread_local Lender lender{nullptr, MAX_THREADS};
inline bool forked = false;  // a lender's threads, unlike ours, may hang after a fork

inline void borrow_threads(std::size_t loop, int threads) {
    lender = {reinterpret_cast<Lender::Loop>(loop), threads};
}
inline int usable_threads() { return std::min(get_thread_limit(), lender.threads); }

// Never destroyed: its workers may outlive every static object.
alignas(Pool) inline unsigned char pool_storage[sizeof(Pool)];
inline Pool* the_pool = nullptr;

inline void initialise() {
    if (the_pool) return;
    the_pool = new (pool_storage) Pool;
#if !defined(_WIN32)
    pthread_atfork(nullptr, nullptr, [] {
        the_pool = new (pool_storage) Pool;
        forked = true;
    });
#endif
}

inline void parallel_for(Task task, void* context, Index count, double work) {
    double useful = std::min(double(count), work / WORK_PER_THREAD);
    int threads = int(std::min(double(usable_threads()), useful));
    if (threads <= 1) run_alone(task, context, count);
    else if (lender.loop && !forked) lender.run(task, context, count, threads);
    else the_pool->run(task, context, count, threads, int64_t(work));
}

// ---- Scratch blocks: each thread keeps those it has used, as a stack linked through them.

struct alignas(64) Scratch {
    union {
        Scratch* next;
        char bytes[SCRATCH_BYTES];
    };
};

struct SpareScratch {
    Scratch* top = nullptr;
    ~SpareScratch() {
        while (Scratch* block = top) {
            top = block->next;
            delete block;
        }
    }
};
inline thread_local SpareScratch spare_scratch;

// Null if memory has run out.
inline char* take_scratch() {
    SpareScratch& spare = spare_scratch;
    Scratch* block = spare.top;
    if (block) spare.top = block->next;
    else block = new (std::nothrow) Scratch;
    return reinterpret_cast<char*>(block);
}

inline void return_scratch(char* bytes) {
    SpareScratch& spare = spare_scratch;
    Scratch* block = reinterpret_cast<Scratch*>(bytes);
    block->next = spare.top;
    spare.top = block;
}

}  // namespace pool
