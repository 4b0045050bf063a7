use autoclaw_core::{local::Workspace, prelude::*};

use crate::sales::Region;

/// Draw each region's total as a bar, and write the chart as SVG.
#[derive(Deserialize, JsonSchema, Skill)]
#[skill(idempotent)]
pub(crate) struct DrawChart {
    /// What `read_sales` gave.
    sales: Vec<Region>,
    /// Where to write it.
    path: String,
}

impl Execute<Workspace> for DrawChart {
    type Output = String;

    async fn execute(self, cx: &Context<Workspace>) -> Result<String> {
        let most = self.sales.iter().map(|region| region.total).fold(1.0, f64::max);
        let mut svg = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='640' height='{}' font-family='sans-serif' font-size='14'>\n",
            20 + 40 * self.sales.len()
        );
        for (Region { name, total, outliers }, y) in self.sales.iter().zip((16..).step_by(40)) {
            let name = name.replace('&', "&amp;").replace('<', "&lt;");
            let width = (total / most * 340.0).max(0.0);
            let (colour, flag) =
                if outliers.is_empty() { ("#3b6ea5", "") } else { ("#c8642c", " (has outliers)") };
            svg += &format!("<text x='10' y='{}'>{name}</text>", y + 19);
            svg +=
                &format!("<rect x='110' y='{y}' width='{width:.0}' height='28' fill='{colour}'/>");
            svg +=
                &format!("<text x='{:.0}' y='{}'>{total:.0}{flag}</text>\n", 118.0 + width, y + 19);
        }
        cx.deps().resolve(&self.path)?.write((svg + "</svg>\n").as_bytes())?;
        Ok(self.path)
    }
}
