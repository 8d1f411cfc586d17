// The size of the 5% test of a Huber slope, under t3 errors whose spread grows with |x|.
//
//   flags=$(python -c 'from fastrobust import capi; print(*capi.get_compiler_flags())')
//   c++ -std=c++20 -O2 slope_test.cpp -o slope_test $flags
//   ./slope_test [path of python]
//
// docs/embedding.md shows how to run it with a Python that has no shared libpython.

#include <fastrobust/fastrobust.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <random>
#include <thread>
#include <vector>

constexpr int row_count = 100, thread_count = 4, replicates_per_thread = 5000;

struct Counts {
    std::atomic<int> hc2_rejections, model_rejections, failures;
};

// P(|T| > |t|). With t = sqrt(df) * tan(angle), the angle's density is proportional to cos^(df - 1).
double compute_pvalue(double t, double df) {
    auto integrate_density = [df](double limit) {
        constexpr int panel_count = 64;
        double sum = 0, width = limit / panel_count;
        for (int i = 0; i < panel_count; i++) sum += std::pow(std::cos((i + 0.5) * width), df - 1);
        return sum * width;
    };
    double angle = std::atan(std::abs(t) / std::sqrt(df));
    return 1 - integrate_density(angle) / integrate_density(std::numbers::pi / 2);
}

// Threads share the method. Each has its own workspace.
void run_replicates(const double* method, int seed, Counts& counts) {
    Py_ssize_t size =
        fastrobust_get_inference_workspace_size(method, row_count, 1, true, nullptr, nullptr);
    std::vector<double> workspace(size), x(row_count), y(row_count);
    std::mt19937_64 generator(seed);
    std::normal_distribution<double> normal;
    std::student_t_distribution<double> student(3);
    double coef[2], standard_errors[2], df[2];

    auto test_slope = [&](int kind, std::atomic<int>& rejections) {
        int status = fastrobust_compute_covariance(
            kind, nullptr, nullptr, 0, standard_errors, df, nullptr, workspace.data());
        if (status != FASTROBUST_OK) counts.failures++;
        else if (compute_pvalue(coef[1] / standard_errors[1], df[1]) < 0.05) rejections++;
    };
    for (int replicate = 0; replicate < replicates_per_thread; replicate++) {
        for (int i = 0; i < row_count; i++) {
            x[i] = normal(generator);
            y[i] = (0.5 + std::abs(x[i])) * student(generator);
        }
        int status = fastrobust_fit(
            method, x.data(), 1, 0, y.data(), row_count, 1, true, nullptr, nullptr, coef, nullptr,
            nullptr, workspace.data(), size);
        if (status != FASTROBUST_OK) {
            counts.failures++;
            continue;
        }
        test_slope(FASTROBUST_COV_HC2, counts.hc2_rejections);
        test_slope(FASTROBUST_COV_MODEL, counts.model_rejections);
    }
}

int main(int argc, char** argv) {
    if (fastrobust_initialize(argc > 1 ? argv[1] : nullptr) != 0) return 1;

    double method[FASTROBUST_METHOD_SIZE];
    fastrobust_create_method(method, "huber");
    if (fastrobust_set_number_option(method, "efficiency", 0.9) != FASTROBUST_OK) {
        std::fprintf(stderr, "%s\n", fastrobust_get_method_error(method));
        return 1;
    }

    Counts counts;
    std::vector<std::thread> threads;
    for (int seed = 0; seed < thread_count; seed++)
        threads.emplace_back(run_replicates, method, seed, std::ref(counts));
    for (auto& thread : threads) thread.join();

    double total = thread_count * replicates_per_thread;
    std::printf("size with hc2: %.4f\n", counts.hc2_rejections / total);
    std::printf("size with model: %.4f\n", counts.model_rejections / total);
    std::printf("failures: %d\n", counts.failures.load());
    return counts.failures > 0;
}
