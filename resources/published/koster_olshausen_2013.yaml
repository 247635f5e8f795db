# Values published by Köster & Olshausen (2013) for 103 cells of anaesthetised cat V1. None of them is ours.
claims:
  - {kind: two_models, where: Fig. 4, claim: RBF SVM against the linear model, models: [rbf_svm, linear],
     published: higher AUC in 94 of 103 cells; the two are close}
  - {kind: two_models, where: Fig. 4, claim: RBF SVM against Fourier power, models: [rbf_svm, fourier_power],
     published: far above}
  - {kind: two_models, where: Fig. 4, claim: The linear model against Fourier power, models: [linear, fourier_power],
     published: far above}
  - {kind: layer_share, where: Results, claim: "AUC above 0.6 in layer II/III", layer: II/III, published: 44% of cells}
  - {kind: layer_share, where: Results, claim: "AUC above 0.6 in layer IV", layer: IV, published: 62% of cells}
  - {kind: layer_share, where: Results, claim: "AUC above 0.6 in layer V", layer: V, published: 29% of cells}
  - {kind: layer_share, where: Results, claim: "AUC above 0.6 in layer VI", layer: VI, published: 8% of cells}
