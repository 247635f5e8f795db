# A small version of Köster & Olshausen's analyses on simulated cells. It needs no download and no GPU.
study: movie_demo
kind: movie

dataset: {name: simulated, n_neurons: 16, seconds: 450}
models: [linear, fourier_power, rbf_svm]
folds: {count: 2, train_bins: 8000}
