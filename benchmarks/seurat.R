# Seurat's label transfer, as its vignettes run it: a PCA projection within one kind of assay, and
# for chromatin CCA, weighted by the LSI of the peaks. Usage: Rscript seurat.R FOLDER ASSAY SEED
suppressPackageStartupMessages(library(Seurat))
arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[1], name)
assay <- arguments[2]
set.seed(as.integer(arguments[3]))

read_side <- function(name) {
  values <- as(Matrix::readMM(path(paste0(name, ".mtx"))), "CsparseMatrix")
  dimnames(values) <- list(paste0("f", seq_len(nrow(values))), paste0(name, seq_len(ncol(values))))
  values
}
sides <- lapply(c(reference = "reference", query = "query"), read_side)
labels <- readLines(path("labels.txt"))
peaks <- if (file.exists(path("peaks.mtx"))) read_side("peaks")
is_logged <- function(values) max(values) < 25 && any(values@x != round(values@x))

start <- proc.time()
prepare <- function(values) {
  cells <- CreateSeuratObject(values)
  if (assay == "protein") return(NormalizeData(cells, "RNA", "CLR", margin = 2, verbose = FALSE))
  if (is_logged(values)) cells else NormalizeData(cells, verbose = FALSE)
}
reference <- FindVariableFeatures(prepare(sides$reference), verbose = FALSE)
query <- prepare(sides$query)
smallest <- min(ncol(reference), ncol(query))
n <- min(30, smallest - 2, nrow(reference) - 2)
anchors <- FindTransferAnchors(
  reference, query,
  features = VariableFeatures(reference), reduction = if (assay == "atac") "cca" else "pcaproject",
  npcs = n, dims = 1:n, k.filter = if (smallest > 200) 200 else NA,
  k.score = min(30, smallest - 2), verbose = FALSE
)
weights <- if (assay == "atac") "cca" else "pcaproject"
dims <- 1:n
if (!is.null(peaks)) {
  peaks <- peaks[Matrix::rowSums(peaks) > 0, ]
  shares <- peaks %*% Matrix::Diagonal(x = 1 / pmax(Matrix::colSums(peaks), 1))
  tfidf <- log1p(1e4 * Matrix::Diagonal(x = ncol(peaks) / Matrix::rowSums(peaks)) %*% shares)
  lsi <- scale(irlba::irlba(Matrix::t(tfidf), n)$u)
  dimnames(lsi) <- list(colnames(query), paste0("LSI_", 1:n))
  weights <- CreateDimReducObject(lsi, key = "LSI_", assay = "RNA")
  dims <- 2:n
}
calls <- TransferData(
  anchors, labels,
  weight.reduction = weights, dims = dims, verbose = FALSE,
  k.weight = min(50, length(unique(anchors@anchors[, "cell2"])) - 1)
)
write.csv(
  data.frame(
    label = calls$predicted.id, confidence = calls$prediction.score.max,
    seconds = sum((proc.time() - start)[1:2])
  ),
  path("calls.csv"), row.names = FALSE
)
