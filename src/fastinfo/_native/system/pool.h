// The thread pool, and each thread's scratch memory.
//
// The caller works too, and waits only for tasks that a worker has begun. Workers start on first
// use, spin briefly after a call and then sleep. A call that finds the pool in use runs inline.
// A forked child starts with a new pool.
//
// Another thread may want a worker's core. If it is one of this process's, it is most likely a
// worker of PyTorch or BLAS that only spins. So while such threads run, the pool competes: workers
// keep off the caller's core, and one that loses its own in a task is given the caller's. After
// such a loss they sleep between calls, as only a thread that wakes gets a busy core at once.
// With another process it does not compete, but leaves the workers out when waits cost too much.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "system/cores.h"

#if !defined(_WIN32)
#include <pthread.h>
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
constexpr int64_t WORTH_WAKING = 40'000;     // less work than this ends before a sleeper helps
constexpr int64_t WORK_PER_THREAD = 4'000;   // the least that pays for one more thread
constexpr int64_t PATIENCE = 10'000;         // between looks at whether a late worker is running
constexpr int64_t STALL = 500'000;           // a wait this long means that a worker lost its core
constexpr int64_t LONGEST_REST = 200'000'000;
constexpr int64_t CONTENTION = 100'000'000;  // a core counts as contended this long after a sign
constexpr int64_t REVIEW = 10'000'000;       // between looks at the process's other threads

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
            bool in_a_run = start - last_call < SPIN;
            if (start - last_review > REVIEW && (work >= WORTH_WAKING || in_a_run)) review(start);
            bool worth_it = work >= WORTH_WAKING || (in_a_run && workers_spin(start));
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
    struct alignas(128) Worker {
        std::atomic<bool> working{false};  // it may be in a task of the current call
        alignas(128) std::atomic<bool> asleep{false};
        std::atomic<bool> awaited{false};
        std::mutex mutex;
        std::condition_variable needed, finished;
        cores::Placement placement;

        void notify(std::condition_variable& event) {
            { std::lock_guard<std::mutex> lock(mutex); }
            event.notify_one();
        }
    };

    void share(Task task, void* context, Index count, int threads, int64_t start) {
        start_workers(threads - 1);
        threads = std::min(threads, started + 1);
        for (int i = 0; i < threads; i++) {
            ranges[i].next.store(count * i / threads, std::memory_order_relaxed);
            ranges[i].end = count * (i + 1) / threads;
        }
        const int core = cores::current();
        this->task = task;
        this->context = context;
        caller_core.store(core, std::memory_order_relaxed);
        team.store(threads, std::memory_order_relaxed);
        admitted.store(threads, std::memory_order_release);
        calls++;
        for (int i = 1; i < threads; i++) {
            if (!workers[i].asleep) continue;
            workers[i].placement.avoid(competing ? core : -1);
            workers[i].notify(workers[i].needed);
        }
        work_through(0, threads);
        admitted = 0;
        int64_t finished = now();
        for (int i = 1; i < threads; i++) wait_for(workers[i], finished);
        int64_t end = now();
        note_wait(end - finished, finished - start, end);
    }

    // A worker that has lost its core in the middle of a task is given the caller's.
    void wait_for(Worker& worker, int64_t since) {
        for (int64_t time_run = -1, last_look = since; worker.working; relax()) {
            if (now() - last_look < PATIENCE) continue;
            int64_t before = std::exchange(time_run, worker.placement.time_run());
            bool stalled = before >= 0 && time_run == before && competing;
            if (stalled) {
                contended_until = since + CONTENTION;
                worker.placement.move_to(caller_core = cores::current());
            }
            if (stalled || now() - since > SPIN) {
                std::unique_lock<std::mutex> lock(worker.mutex);
                worker.awaited = true;
                auto done = [&] { return !worker.working; };
                if (stalled) worker.finished.wait(lock, done);
                else worker.finished.wait_for(lock, std::chrono::nanoseconds(SPIN), done);
                worker.awaited = false;
            }
            last_look = now();
        }
    }

    bool workers_spin(int64_t time) const { return !competing || time >= contended_until; }

    // Compete if threads of this process, other than the pool's, have run since the last look.
    void review(int64_t time) {
        int64_t others = 0;
        for (int i = 1; i <= started; i++) others -= workers[i].placement.time_run();
        others += cores::time_run_by_others();
        bool others_ran = others - std::exchange(others_at_review, others) > STALL;
        if (others_ran && !competing) rest_until = 0;
        competing = others_ran;
        last_review = time;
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

    void start_workers(int wanted) {
        try {
            while (started < wanted) {
                std::thread thread(&Pool::serve, this, started + 1, calls.load());
                auto handle = thread.native_handle();
                thread.detach();
                cores::Placement& placement = workers[++started].placement;
                placement.adopt(handle);
                placement.avoid(competing ? cores::current() : -1);
            }
        } catch (const std::exception&) {
            // The system has no more threads to give: go on with those we have.
        }
    }

    void work_through(int self, int threads) {
        for (int i = 0; i < threads; i++) {
            Range& range = ranges[(self + i) % threads];
            for (Index next; (next = range.next++) < range.end;) task(context, next);
        }
    }

    bool on_callers_core() const { return caller_core >= 0 && caller_core == cores::current(); }

    void serve(int self, uint64_t seen) {
        Worker& worker = workers[self];
        for (int64_t awake_until = now() + SPIN;;) {
            spin(seen, awake_until);
            if (calls == seen || self >= team) sleep_until_needed(self, seen);
            seen = calls;
            awake_until = 0;
            if (on_callers_core()) {  // we would only take turns
                if (self == 1) crowded = true;
                continue;
            }
            // The caller clears `admitted` and then reads `working`, so one sees the other's write.
            worker.working = true;
            if (int threads = admitted; self < threads) work_through(self, threads);
            worker.working = false;
            if (int64_t time = now(); workers_spin(time) && !on_callers_core())
                awake_until = time + SPIN;
            if (worker.awaited) worker.notify(worker.finished);
        }
    }

    // Wait awake for the next call, but let any other thread that wants this core have it.
    void spin(uint64_t seen, int64_t until) {
        for (int64_t time = now(); time < until;) {
            for (int i = 0; i < 32 && calls == seen; i++) relax();
            if (calls != seen) return;
            std::this_thread::yield();
            int64_t before = std::exchange(time, now());
            if (time - before > STALL) contended_until = time + CONTENTION;
        }
    }

    void sleep_until_needed(int self, uint64_t seen) {
        Worker& worker = workers[self];
        std::unique_lock<std::mutex> lock(worker.mutex);
        worker.asleep = true;
        worker.needed.wait(lock, [&] { return calls != seen && self < team; });
        worker.asleep = false;
    }

    std::atomic<int64_t> last_call{0};  // when it ended

    // Only the caller that holds `in_use` touches these.
    std::atomic<bool> in_use{false};
    int started = 0;  // workers, which are numbered from 1
    int64_t credit = 0, rest = 0, rest_until = 0, last_stall = 0;
    int64_t last_review = 0, others_at_review = 0;

    alignas(128) std::atomic<int64_t> contended_until{0};
    std::atomic<bool> competing{false};

    // The current call.
    alignas(128) std::atomic<uint64_t> calls{0};
    std::atomic<int> team{0};      // its threads, the caller included
    std::atomic<int> admitted{0};  // the same, but 0 once every task has begun
    std::atomic<int> caller_core{-1};
    std::atomic<bool> crowded{false};  // the first worker was put on the caller's core
    Task task = nullptr;
    void* context = nullptr;
    Range ranges[MAX_THREADS];
    Worker workers[MAX_THREADS];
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

inline thread_local Scratch* spare_scratch = nullptr;

// Apart from the pointer above, as a thread_local with a destructor is slower to reach.
struct ScratchOwner {
    ~ScratchOwner() {
        while (spare_scratch) delete std::exchange(spare_scratch, spare_scratch->next);
    }
};

// Null if memory has run out.
inline char* take_scratch() {
    Scratch*& top = spare_scratch;
    if (top) return reinterpret_cast<char*>(std::exchange(top, top->next));
    static thread_local ScratchOwner owner;
    return reinterpret_cast<char*>(new (std::nothrow) Scratch);
}

inline void return_scratch(char* bytes) {
    Scratch* block = reinterpret_cast<Scratch*>(bytes);
    block->next = std::exchange(spare_scratch, block);
}

}  // namespace pool
